import keras
import numpy as np
import pytest
from keras import layers
from scipy import stats

from agents import trpo
from tests.probes import Mimic
from tests.small import flat, rollout, small
from tests.test_ppo import plain_estimates

RAW = {"normalize_observations": False, "normalize_rewards": False, "actor_regloss_factor": 0}


def gaussian(agent, batch):
    mean = agent.actor(batch.observation[0].reshape(-1, 3)).numpy()
    return stats.norm(mean, np.exp(agent.log_std_stateless.numpy()))


def test_every_accepted_step_stays_in_its_trust_region_and_improves():
    agent, fractions = small("trpo", **RAW, rollout=64, cg_iters=10), set()
    for iteration, max_kl in enumerate([0.001, 0.01, 0.1, 1.0, 3.0] * 4):
        agent.progress.step = 64 * iteration
        batch, settings = rollout(agent)
        old, action = gaussian(agent, batch), batch.action.reshape(-1, 2)
        advantage = stats.zscore(plain_estimates(agent, batch, 0.95)[1])
        figures = agent.update(batch, settings | {"max_kl": max_kl})
        new = gaussian(agent, batch)
        spread = (old.var() + (old.mean() - new.mean()) ** 2) / (2 * new.var())
        kl = (np.log(new.std() / old.std()) + spread - 0.5).sum(axis=1).mean()
        gain = np.mean(np.exp((new.logpdf(action) - old.logpdf(action)).sum(axis=1)) * advantage)
        assert 0 < kl <= 1.5 * max_kl and gain > 0
        assert [figures["kl"], figures["surrogate_gain"]] == pytest.approx([kl, gain], rel=0.01)
        assert (new.std() != old.std()).all()  # the log-std is among the parameters
        fractions.add(float(figures["step_fraction"]))
    assert 1 in fractions and min(fractions) < 1
    assert agent.improve.trace_count == 1


def test_the_line_search_counts_the_entropy_bonus(eager):
    agent = small("trpo", **RAW, entropy_factor=1000, cg_iters=10, normalize_advantages=False)
    batch, settings = rollout(agent)
    # Actions far from the mean earn less, so more entropy loses on the surrogate alone.
    reward = -10 * np.square(batch.action).sum(axis=2)
    batch = batch._replace(reward=reward, terminated=np.ones_like(batch.terminated))
    figures = agent.update(batch, settings)
    assert figures["surrogate_gain"] < figures["env_metrics/avg_advantages_per_step"]
    assert figures["step_fraction"] > 0 and (agent.log_std_stateless.numpy() > -0.5).all()


@pytest.mark.parametrize("fault", ["zero gradient", "NaN gradient", "negative curvature", "KL"])
def test_without_a_sound_step_the_policy_stays_and_the_critic_learns(eager, monkeypatch, fault):
    real = trpo.flat_gradient
    name, replacement = {
        "zero gradient": ("flat_gradient", lambda *of: 0 * real(*of)),
        "NaN gradient": ("flat_gradient", lambda *of: np.nan * real(*of)),
        "negative curvature": ("factored_fisher_product", lambda *_: lambda vector: -vector),
        "KL": ("KL_TOLERANCE", -1),
    }[fault]
    monkeypatch.setattr(trpo, name, replacement)
    agent = small("trpo", total_steps=16, backtrack_steps=2, normalize_observations=False)
    policy, critic = flat(agent.policy_variables()), flat(agent.critic.weights)
    history = agent.learn().history
    assert history["step_fraction"] == [0] and history["step_unusable"] == [fault != "KL"]
    assert (flat(agent.policy_variables()) == policy).all()
    assert (flat(agent.critic.weights) != critic).any()


def test_it_learns_a_discrete_choice():
    history = small("trpo", environment=Mimic, rollout=128, total_steps=3000).learn().history
    assert history["episode_return"][0] < 0.65 and history["episode_return"][-1] > 0.95
    assert max(history["kl"]) <= 0.015


def frozen_first(shape, size):
    stack = [layers.Dense(5, "tanh", trainable=False), layers.Dense(size)]
    return keras.Sequential([keras.Input(shape), *stack])


def behind_a_norm(shape, size):
    stack = [layers.BatchNormalization(), layers.Dense(5, "tanh"), layers.Dense(size)]
    return keras.Sequential([keras.Input(shape), *stack])


@pytest.mark.parametrize("actor", [None, behind_a_norm, frozen_first])
def test_new_moments_do_not_move_the_policy(eager, actor):
    agent = small("trpo", rollout=256, actor_model=actor)
    agent.actor.weights[-2].assign(agent.actor.weights[-2] * (1 if actor else 100))
    agent.normalizer.update_observations((np.float32([[0, 0, 0], [4, 4, 4]] * 100),))  # far off
    batch, _ = rollout(agent)

    def means():
        return agent.actor(agent.normalizer.scaling((batch.observation[0][:, 0],))[0]).numpy()

    before = means()
    agent.merge_observations(batch)
    kl = np.square(means() - before).sum(axis=1).mean() / 2
    assert kl <= (0.01 * 0.01 if actor else 1e-8)
    assert (agent.normalizer.features.count == 456) == (actor is None)
