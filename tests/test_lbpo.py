import csv

import keras
import numpy as np
import pytest
import tensorflow as tf

import agents
from agents import lbpo
from agents.envs import CostWrapper
from agents.errors import RunError, UsageError
from agents.jobs.job import closing_lines
from tests.lever import PAY, Lever, columns, reusable
from tests.probes import Counting, Faulty
from tests.small import flat, rollout, small, small_cfg

SIGMA, LIMIT, ROLLOUT = 0.1, 2.7, 256
BEST = 0.5 * PAY  # 10 (‖a‖² + 2σ²) = LIMIT
LEVER = {"environment": Lever, "num_envs": 16, "rollout": ROLLOUT, "batchsize": 64}
LEVER |= {"noise_sigma": SIGMA, "cost_limit": LIMIT, "critic_steps": 20, "max_kl": 0.1}
PUBLISHED = {"solve_barrier": False, "cost_margin": None}


@pytest.fixture(scope="module")
def lever():
    return reusable(small("lbpo", **LEVER))


def learn(agent, iterations):
    return columns(agent.learn(total_steps=iterations * ROLLOUT))


def actions(agent, batch):
    """Through the present moments, as the next rollout would act."""
    policy = agent.policy()
    return np.array([policy(x) for x in batch.observation[0].reshape(-1, 1)])


def kl(one, other):
    return np.square(one - other).sum(axis=1).mean() / (2 * SIGMA**2)


def test_it_approaches_the_known_optimum_from_the_safe_side(lever):
    agent = lever()
    logs = learn(agent, 60)
    assert logs["violations"][-1] == (logs["episode_cost"] > LIMIT).sum() <= 4
    assert logs["episode_cost"].max() < 1.1 * LIMIT
    assert 0.9 * (PAY @ BEST) < logs["episode_return"][-20:].mean() < PAY @ BEST
    np.testing.assert_allclose(agent.act(np.zeros(1)), BEST, atol=0.1)
    assert agent.improve.trace_count == agent.predict_change.trace_count == 1

    early = slice(3, 12)  # while the cost climbs
    predicted, measured = logs["predicted_cost_change"], np.diff(logs["episode_cost"])
    assert predicted[early].sum() == pytest.approx(measured[early].sum(), rel=0.3)


def test_backtrack_mode_takes_pure_steps_and_keeps_crossing_the_limit(lever):
    logs = learn(lever(mode="backtrack"), 40)
    is_over = logs["episode_cost"] >= LIMIT
    assert (logs["cost_weight"] == is_over).all() and (logs["reward_weight"] == ~is_over).all()
    assert is_over.sum() > 8


def test_the_published_form_weighs_cost_by_beta_over_epsilon(lever):
    logs = learn(lever(**PUBLISHED, beta=0.001, beta_thres=0.05, budget_scale=0.01), 45)
    np.testing.assert_allclose(logs["budget"], 0.01 * (LIMIT - logs["episode_cost"]))
    weight = 0.001 / logs["budget"]
    assert 0 < weight.min() < 0.05 < weight.max()
    np.testing.assert_allclose(logs["cost_weight"], weight * (weight > 0.05), rtol=1e-5)


def test_an_unsafe_start_is_named_and_recovered_from(lever, caplog):
    agent = lever()
    agent.actor.weights[-1].assign([1.0, 0.5])
    logs = learn(agent, 30)
    assert caplog.text.count("The first policy is not safe") == 1
    is_over = logs["episode_cost"] > LIMIT
    assert logs["episode_cost"][0] > 2.5 * LIMIT and not is_over[-8:].any()
    assert (logs["reward_weight"][is_over] == 0).all() and logs["episode_return"][-1] > 0.3


def test_the_step_is_taken_on_critics_fitted_to_this_batch(eager):
    # New critics are flat, and without the correction they are the only source of a slope.
    keys = LEVER | {"critic_steps": 4, "batchsize": ROLLOUT, "hidden_sizes": ()}
    agent = small("lbpo", **keys, correct_slopes=False, mode="backtrack")
    batch, settings = rollout(agent)
    before = actions(agent, batch)
    agent.update(batch, settings)
    assert (actions(agent, batch) - before).mean(axis=0) @ PAY > 0.01


def test_the_policy_stays_if_no_candidate_is_safe(lever):
    agent = lever(**PUBLISHED, budget_scale=1e-12, beta_thres=1e99)
    agent.actor.weights[-1].assign([0.2, 0.2])  # from here, more reward is more cost
    before = flat(agent.actor.weights)
    assert agent.update(*rollout(agent))["alpha"] == 0
    np.testing.assert_array_equal(flat(agent.actor.weights), before)


def test_a_budget_of_exactly_zero_recovers(lever):
    agent = lever(cost_margin=None)
    batch, settings = rollout(agent)
    limit = float(agent.rollouts.episodes.finished.costs.mean())
    figures = agent.update(batch, settings | {"cost_limit": limit})
    assert [figures[name] for name in ("budget", "reward_weight", "cost_weight")] == [0, 0, 1]
    assert np.isfinite(flat(agent.weights)).all()


def test_a_margin_takes_more_of_the_step_the_nearer_the_cost_is_to_the_limit(lever, monkeypatch):
    def predicted_fall(share_used):
        agent = lever()
        agent.actor.weights[-1].assign([0.2, 0.2])
        monkeypatch.setattr(agent.guard, "spare", lambda *_: -1e3)  # more than a step can give
        batch, settings = rollout(agent)
        limit = float(agent.rollouts.episodes.finished.costs.mean()) / share_used
        return -agent.update(batch, settings | {"cost_limit": limit})["predicted_cost_change"]

    most = predicted_fall(1.5)  # a recovery
    shares = [predicted_fall(used) / most for used in (0.01, 0.25, 0.9)]
    np.testing.assert_allclose(shares, [0.51, 0.75, 0.97], atol=0.1)


def test_new_moments_cannot_slip_past_the_check(lever):
    agent = lever()
    agent.actor.weights[-2].assign(30 * agent.actor.weights[-2])
    agent.normalizer.update_observations((np.float32([[0.5], [2.5]] * 50),))  # far from the truth
    batch, settings = rollout(agent)
    before = actions(agent, batch)
    figures = agent.update(batch, settings)
    agent.merge_observations(batch)
    assert 0 < figures["moments_share"] < 1
    assert agent.normalizer.features.count == 100 + ROLLOUT * figures["moments_share"]
    assert kl(actions(agent, batch), before) == pytest.approx(figures["kl"], rel=1e-3)
    assert figures["kl"] <= lbpo.STATISTICS_KL * settings["max_kl"]


def test_the_line_search_checks_the_true_kl(eager, monkeypatch):
    monkeypatch.setattr(lbpo, "AIMED_KL", 10)  # as if the quadratic model were far off
    keys = LEVER | {"critic_steps": 1, "mode": "backtrack", "normalize_observations": False}
    agent = small("lbpo", **keys)
    batch, settings = rollout(agent)
    before = actions(agent, batch)
    assert agent.update(batch, settings)["alpha"] == 0.25
    assert 0.25 * settings["max_kl"] < kl(actions(agent, batch), before) <= settings["max_kl"]


def test_the_critics_learn_the_applied_action_and_its_lambda_returns(eager, monkeypatch):
    def environment():
        return CostWrapper(Counting(3, low=0.0, high=4.0), lambda *_: 2.0)

    keys = {"rollout": 6, "gamma": 0.5, "gae_lambda": 0.5, "normalize_rewards": False}
    agent = small("lbpo", environment=environment, **keys, noise_sigma=2.0, critic_steps=1)
    fitted = []
    monkeypatch.setattr(lbpo, "gather", lambda data, rows: fitted.append(data) or (data, None))
    batch, settings = rollout(agent)
    agent.update(batch, settings)
    _, action, target = fitted[0]
    assert np.abs(batch.action).max() > 1 and (action.numpy() == batch.action[:, 0]).all()
    felt, seen = (batch.next_observation[0][:, 0, 1:] - 2) / 2, [tf.zeros((6, 2))]
    values = agent._values(seen, action)
    assert np.ptp(values, axis=0).all()
    np.testing.assert_allclose(values, agent._values(seen, felt), atol=1e-7)
    np.testing.assert_allclose(target[:, 0], [1.6875, 2.75, 3] * 2)
    np.testing.assert_allclose(target[:, 1] * agent.ledger.unit, [2.625, 2.5, 2] * 2)


def test_the_slope_correction_on_a_worked_case(eager):
    """The critics are flat, so all that they miss is the cost 0.3 + 2 n of the noise n = ±σ."""
    agent, sigma = small("lbpo", environment=Lever, hidden_sizes=()), 0.5
    agent.log_std_stateless.assign(np.log([sigma] * 2))
    seen, noise = [np.zeros((2, 1), np.float32)], np.float32([[sigma, 0], [-sigma, 0]])
    error = np.stack([-3 * noise[:, 0], 2 * noise[:, 0]], axis=1)  # less its mean of 0.3
    anchor = lbpo.Anchor(seen, 0 * noise, noise, np.float32([sigma] * 2), 0 * error, error)
    agent.actor.weights[-1].assign(np.arctanh([0.1, 0.2]))
    change, kl = agent.predict_change(seen, anchor)
    np.testing.assert_allclose(change, [-3 * 0.1, 2 * 0.1], rtol=1e-5)
    assert kl == pytest.approx((0.1**2 + 0.2**2) / (2 * sigma**2))


@pytest.mark.parametrize(("corrects", "expected"), [(True, PAY), (False, [0, 0])])
def test_the_correction_alone_finds_the_way_up(eager, corrects, expected):
    keys = LEVER | {"critic_steps": 1, "adam_critic_alpha": 0, "hidden_sizes": (), "rollout": 1024}
    agent = small("lbpo", **keys, correct_slopes=corrects, mode="backtrack")
    agent.update(*rollout(agent))
    step = np.sqrt(2 * lbpo.AIMED_KL * 0.1) * SIGMA
    np.testing.assert_allclose(agent.act(np.zeros(1)) / step, expected, atol=0.1)


def test_a_step_far_over_the_limit_is_undone_at_once(lever):
    agent, acts = lever(), []

    def sabotage(epoch, logs):
        if epoch == 3:
            agent.actor.weights[-1].assign([2.0, 2.0])
        acts.append(agent.act(np.ones(1)))

    callback = keras.callbacks.LambdaCallback(on_epoch_begin=sabotage)
    logs = columns(agent.learn([callback], total_steps=5 * ROLLOUT))
    assert logs["fallbacks"].tolist() == [0, 0, 0, 1, 1]
    assert (logs["episode_cost"] > LIMIT).tolist() == [False] * 3 + [True, False]
    assert (acts[4] == acts[2]).all() and logs["kl"][4] < logs["kl"][2] / 2


def test_a_rising_sigma_is_held_to_the_budget(lever):
    # At the σ that is asked for, the noise alone would cost 12.8.
    logs = learn(lever(noise_sigma=lambda step: 0.8 if step else SIGMA), 25)
    assert 1.5 * SIGMA < logs["noise_sigma"][-1] < 0.4
    assert logs["episode_cost"].max() < 1.2 * LIMIT


def test_the_policy_waits_until_an_episode_has_ended(eager, caplog):
    agent = small("lbpo", environment=lambda: CostWrapper(Counting(80), lambda *_: 0.01))
    logs = columns(agent.learn(total_steps=4 * 32))
    assert caplog.text.count("Raise rollout") == 1
    assert (logs["alpha"] > 0).tolist() == [False, False, True, True]
    np.testing.assert_allclose(logs["cost_estimate"], [np.nan, np.nan, 0.8, 0.8])
    assert np.isnan(logs["episode_cost"][3])


def test_the_unit_of_cost_does_not_matter(eager):
    weights = []
    for unit in (1, 1024):
        agent = small("lbpo", **LEVER | {"cost_limit": unit * 0.3, "critic_steps": 2})
        batch, settings = rollout(agent)
        batch = batch._replace(cost=unit * batch.cost)
        agent.rollouts.episodes.add(batch)
        assert agent.update(batch, settings)["cost_weight"] > 0
        weights.append(flat(agent.weights))
    np.testing.assert_allclose(*weights, atol=1e-5)


@pytest.mark.parametrize("algorithm", ["lbpo", "ppo_lagrangian"])
def test_cost_reaches_every_output_and_the_best_model_is_within_the_limit(
    eager, algorithm, tmp_path, capsys
):
    pushes = iter([0.1, 0.4, 0.9, 0.2])
    quiet = {"noise_sigma": 0.01} if algorithm == "lbpo" else {"log_std_init": -5}
    cfg = small_cfg(algorithm, environment=Lever, rollout=16, total_steps=64, cost_limit=5, **quiet)
    agent = agents.agent_class(algorithm)(cfg, run_dir=tmp_path)

    class Push(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs):
            agent.actor.weights[-1].assign([next(pushes)] * 2)

    agent.learn([Push()])
    with (tmp_path / "progress.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["violations"] for row in rows] == ["0", "0", "1", "1"]
    assert agents.load_policy(tmp_path / "models" / "best")([0.0]) == pytest.approx(
        [0.39, 0.39], abs=0.03
    )
    assert f"cost {float(rows[-1]['episode_cost']):.4g}" in capsys.readouterr().err
    assert "Over the cost limit in 1 of the 4 iterations" in closing_lines(agent)[1]
    events = next(tmp_path.glob("events.out.*")).read_bytes()
    assert b"episode_cost" in events and b"violations" in events


@pytest.mark.parametrize(
    ("algorithm", "keys", "message"),
    [
        ("lbpo", {"environment": "Pendulum-v1"}, "reports no cost.*CostWrapper"),
        ("ppo_lagrangian", {"environment": "CartPole-v1"}, "reports no cost.*CostWrapper"),
        ("lbpo", {"environment": "CartPole-v1"}, "discrete.*PPO-Lagrangian"),
        ("lbpo", {"cost_limit": -1}, "cost_limit must be a number >= 0"),
        ("ppo_lagrangian", {"cost_limit": -1}, "cost_limit must be a number >= 0"),
        ("lbpo", {"noise_sigma": 0}, "noise_sigma must be a number > 0"),
    ],
)
def test_what_cannot_be_learned_safely_is_refused(algorithm, keys, message):
    with pytest.raises(UsageError, match=message):
        small(algorithm, **keys)


@pytest.mark.parametrize(("info", "message"), [({}, "no cost"), ({"cost": np.inf}, "cost is inf")])
def test_a_cost_that_goes_missing_is_not_read_as_zero(info, message):
    agent = small("lbpo", environment=lambda: Faulty(lambda *step: (*step[:4], info), at=5))
    with pytest.raises(RunError, match=f"step 5.*{message}"):
        agent.learn()
