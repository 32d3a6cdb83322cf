"""Sets in training: statistics, every agent, resuming, cloning and bad input."""

import keras
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from keras import layers

import agents
from agents import check, record
from agents.envs.tasks import dispatch
from agents.errors import RunError, UsageError
from tests.sets.tasks import PADDED, Pick, best_pick, observation_of, picker
from tests.small import assert_same, long, rollout, small

QUICK = [("ppo", "padded"), ("dqn", "masked"), ("trpo", "sequence"), ("sac", "sequence")]
OTHERS = [long(name, "padded") for name in ("cpo", "ppo_lagrangian", "lbpo", "td3", "ddpg")]


def test_all_items_share_their_statistics_and_padding_counts_nowhere():
    agent = picker(rollout=64)
    (_, part), (items,) = (played := rollout(agent)[0]).observation, agent.normalizer.items
    agent.normalizer.update_observations(played.observation)
    real = part[part[..., 2] == 1][:, :2].astype(float)
    assert 0 < len(real) == items.count < 64 * 4
    np.testing.assert_allclose([items.mean, items.var], [real.mean(axis=0), real.var(axis=0)])
    assert not agent.normalizer.scaling(played.observation)[1][part[..., 2] == 0].any()


@pytest.mark.parametrize("algorithm", ["ppo", long("dqn")])
def test_what_padding_holds_changes_no_weight(algorithm):
    both = [picker(algorithm, env_kwargs={"filler": x}) for x in (np.nan, 1e30)]
    for agent in both:
        agent.learn()
    assert_same(*(agent.get_weights() for agent in both))


@pytest.mark.long
@pytest.mark.parametrize(("algorithm", "form"), QUICK + OTHERS)
def test_a_resume_is_exact(tmp_path, algorithm, form):
    whole = picker(algorithm, form, total_steps=64)
    whole.learn()
    with picker(algorithm, form, tmp_path / "run") as first:
        first.learn()
    resumed = type(first).resume(
        tmp_path / "run", {"total_steps": 64, "environment": Pick}, quiet=True
    )
    resumed.learn()
    assert_same(resumed.get_weights(), whole.get_weights())
    assert all(np.isfinite(x).all() for x in whole.get_weights()[: len(whole.weights)])
    loaded = type(first).load(tmp_path / "run", {"log_dir": None, "environment": Pick})
    assert_same(loaded.normalizer.moments(), whole.normalizer.moments())


@pytest.mark.long
def test_workers_change_no_bit():
    both = [picker(form="sequence", num_envs=2, workers=x, memory="gru") for x in (0, 2)]
    for agent in both:
        with agent:
            agent.learn()
    assert_same(*(agent.get_weights() for agent in both))


def test_a_vector_environment_takes_the_padded_form_alone():
    def made(form):
        return picker(form=form, environment=lambda **kw: SyncVectorEnv([lambda: Pick(**kw)] * 2))

    assert made("padded").learn().history["step"][-1] == 32
    with pytest.raises(UsageError, match="Sequence does not work in a vector environment"):
        made("sequence")


@pytest.mark.parametrize(
    ("algorithm", "keys"),
    [
        ("ppo", {"rollout": 256, "batchsize": 64, "epochs": 4, "learning_rate": 5e-3}),
        long("trpo", {"rollout": 256, "max_kl": 0.05}),
        long("dqn", {"transitions_per_step": 1, "batchsize": 32, "block_steps": 8}),
    ],
)
def test_it_learns_to_pick_the_best_of_more_items_than_it_ever_had(algorithm, keys):
    agent = picker(algorithm, total_steps=6144, hidden_sizes=(16, 16), gamma=0.1, **keys)
    agent.learn()
    played = agents.evaluate_policy(agent, env_kwargs={"rows": 30, "fewest": 30}, episodes=20)
    assert played.mean_return > 0.85 * 5 * 2.04  # the mean of the largest of 30 normal draws


@pytest.mark.parametrize(("form", "is_recorded"), [("sequence", True), long("padded", False)])
def test_it_clones_a_rule(tmp_path, form, is_recorded):
    source = best_pick
    if is_recorded:
        source, flags = tmp_path / "shown.npz", ["--env", "tests.sets.tasks:Pick"]
        flags += ["--env-arg", f"form={form}", "--episodes", "300", "--out", str(source)]
        assert record.main(["tests.sets.tasks:best_pick", *flags]) == 0
    keys = {"demonstration_steps": 1500, "total_steps": 0, "hidden_sizes": (16, 16)}
    agent = picker(form=form, demonstrations=source, **keys)
    clone, rule = (agents.evaluate_policy(x, agent, episodes=30) for x in (agent, best_pick))
    assert clone.mean_return > 0.9 * rule.mean_return > 0


def test_a_users_encoder_gets_shared_statistics_and_zeros_for_padding():
    def encoder(shapes):
        inputs = {name: keras.Input(shape, name=name) for name, shape in shapes.items()}
        return keras.Model(
            inputs, layers.Concatenate()(list(map(layers.Flatten(), inputs.values())))
        )

    agent = picker(dict_encoder_model=encoder)
    agent.learn()
    observation = observation_of(np.float32([[101, -3], [101, -3]]), 4)[0]
    parts = agent.policy().peek(observation)[0]
    jobs, present = np.split(agent.encoder(list(parts))[0, 1:], [8])
    assert jobs[0] == jobs[2] == pytest.approx(1, abs=0.5)
    assert not jobs[4:].any()
    assert present.tolist() == [1, 1, 0, 0]
    with pytest.raises(UsageError, match=r"built for sets of \[4\] rows"):
        agent.act(observation_of(np.float32([[101, -3]]), 5)[0])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"sets": {"job": "present"}}, "'job', which the observation lacks. Did you mean 'jobs'"),
        ({"sets": {"clock": None}}, "'clock', which is .* no array of rows"),
        ({"sets": {"jobs": "clock"}}, "The marker 'clock' is .* 'jobs' has 4 rows"),
        ({"choose_from": "clock"}, "choose_from names 'clock', which is no set"),
        ({"env_kwargs": {"waits": -1}}, r"4 rows of 'jobs', which takes Discrete\(4\)"),
        ({"form": "sequence", "max_items": None}, "'jobs' is a set.* Set max_items"),
        ({"max_items": 4}, "max_items is for a Sequence"),
        ({"frame_stack": 2}, "frame_stack does not work with sets"),
        ({"critic_only": ["jobs"]}, "critic_only names 'jobs', of a set"),
        ({"exploration_repeat": 2}, "exploration_repeat would hold on to a row"),
    ],
)
def test_a_bad_declaration_is_refused(keys, words):
    with pytest.raises(UsageError, match=words):
        picker(**keys)


class Spoilt(Pick):
    def __init__(self, key, value):
        super().__init__(fewest=4)
        self.key, self.value = key, value

    def _drawn(self):
        seen = super()._drawn()
        seen[self.key][1] = self.value if self.time == 3 else seen[self.key][1]
        return seen


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"form": "sequence", "max_items": 3}, r"\['jobs'\] has 4 items, and max_items is 3"),
        ({"env_kwargs": {"waits": False}}, r"at step \d+.* 'jobs' has no item, though a choice"),
        ({"environment": lambda **_: Spoilt("jobs", np.nan)}, r"step 3.*Item 1 of .*'jobs'.* NaN"),
        ({"environment": lambda **_: Spoilt("present", 2)}, r"step 3.*'present'.* only 0 and 1"),
    ],
)
def test_a_fault_in_a_run_names_the_key_and_the_step(keys, words):
    with pytest.raises(RunError, match=words):
        picker(rollout=64, total_steps=64, **keys).learn()


def test_a_model_says_which_sets_it_had(tmp_path):
    folder = picker().save_model(tmp_path)
    with pytest.raises(UsageError, match="was trained with sets="):
        picker(model_load_path_prefix=str(folder), choose_from=None)
    assert picker(model_load_path_prefix=str(folder), env_kwargs={"rows": 7}).actions.width == 8


class Listed(Pick):
    def __init__(self):
        super().__init__(form="sequence", waits=False, fewest=1)


class Unmarked(Pick):
    def __init__(self):
        super().__init__(form="sequence", is_box=True)
        self.observation_space = Pick().observation_space["jobs"]

    def _drawn(self):
        jobs = np.reshape(super()._drawn()["jobs"], (-1, 2))
        return np.float32([*jobs, *[(-1, -1)] * (4 - len(jobs))])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["tests.sets.tasks:Pick"], "sets={'jobs': 'present'} and choose_from='jobs'"),
        (["tests.sets.test_training:Listed"], "max_items=4 and choose_from='jobs'"),
        (["tests.sets.test_training:Unmarked"], "'observation' looks like a padded list"),
    ],
)
def test_check_points_to_sets(capsys, flags, words):
    assert check.main(["--steps", "100", "--env", *flags]) == 0
    assert words in " ".join(capsys.readouterr().out.split())


def test_a_whole_observation_may_be_one_set():
    agent = small(environment=Unmarked, sets={"observation": None})
    agent.learn()
    rows = np.random.default_rng(0).normal(size=(9, 2))
    np.testing.assert_allclose(agent.act(rows), agent.act(rows[::-1]), atol=1e-6)


def test_dispatching_costs_the_weighted_tardiness():
    env = dispatch.DispatchEnv(most=40)
    observation, total, late, is_over = env.reset(seed=0)[0], 0, 0, False
    while not is_over:
        duration, due, weight = observation["jobs"][row := dispatch.earliest_due(observation)]
        observation, reward, is_over, *_ = env.step(row)
        total, late = total + reward, late + weight * max(duration - due, 0)
    assert -total == pytest.approx(late, rel=1e-4)
    assert late > 0


def test_ordinary_keys_may_be_for_the_critic_alone():
    agent = small(environment=Pick, **PADDED, choose_from="jobs", critic_only=["clock"])
    agent.learn()
    observation = observation_of(np.float32([[101, -3], [99, -3]]), 6)[0]
    assert agent.act(observation) == agent.act({k: observation[k] for k in ("jobs", "present")})
