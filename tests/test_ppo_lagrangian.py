from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from agents.envs import CostWrapper
from agents.learner import Origin
from tests.lever import PAY, Lever, columns, reusable
from tests.probes import Counting
from tests.small import flat, rollout, small

LEVER = {"environment": Lever, "num_envs": 16, "rollout": 256, "batchsize": 128, "epochs": 4}
LEVER |= {"log_std_init": -2.0, "adam_actor_alpha": 3e-3, "adam_critic_alpha": 1e-2}
LEVER |= {"multiplier_pid": False}


@pytest.fixture(scope="module")
def lever():
    return reusable(small("ppo_lagrangian", **LEVER))


def test_the_multiplier_holds_the_cost_near_the_limit(lever):
    logs = columns(lever(cost_limit=2.7, multiplier_alpha=0.02 * 2.7).learn(total_steps=256 * 220))
    late = {name: values[130:].mean() for name, values in logs.items()}  # the first swings are wide
    assert late["episode_cost"] == pytest.approx(2.7, rel=0.1)
    assert late["episode_return"] == pytest.approx(0.5 * PAY @ PAY, rel=0.1)
    assert late["mean_cost_prediction"] == pytest.approx(late["episode_cost"], rel=0.1)
    assert lever().improve.trace_count == 1


def test_adam_moves_the_multiplier_once_an_iteration_and_never_below_zero(lever):
    for limit, expected in [(0.0, [0.036, 0.071]), (100.0, [0, 0])]:
        logs = columns(lever(cost_limit=limit).learn(total_steps=512))
        np.testing.assert_allclose(logs["multiplier"], expected, atol=1e-3)


def test_the_advantage_is_mixed_by_the_multiplier(eager):
    agent = small("ppo_lagrangian", multiplier_init=3.0, multiplier_alpha=0)
    batch, settings = rollout(agent)
    seen = agent.normalized(batch)._replace(cost=np.float32(batch.cost / 3))  # in limits
    seen = tf.nest.map_structure(tf.constant, seen)
    reward = agent.estimate(agent.critic, seen, seen.reward)[1]
    cost = agent.estimate(agent.cost_critic, seen, seen.cost)[1]
    found = agent.update(batch, settings)["env_metrics/advantages_per_step"]
    np.testing.assert_allclose(found, (reward - 3 * cost) / 4, atol=1e-5)


def test_the_multiplier_waits_until_an_episode_has_ended(eager):
    keys = {"environment": lambda: CostWrapper(Counting(20), lambda *_: 1)}
    agent = small("ppo_lagrangian", **keys, multiplier_pid=False)
    np.testing.assert_allclose(columns(agent.learn())["multiplier"], [0.001, 0.036], atol=1e-5)


def test_a_saved_model_brings_its_cost_critic(tmp_path):
    first = small("ppo_lagrangian")
    second = small("ppo_lagrangian", seed=1, model_load_path_prefix=first.save_model(tmp_path))
    np.testing.assert_array_equal(flat(second.cost_critic.weights), flat(first.cost_critic.weights))


def test_pid_control_settles_sooner_and_goes_on_from_a_loaded_multiplier(lever):
    agent = lever(cost_limit=2.7, multiplier_pid=True)
    logs = columns(agent.learn(total_steps=256 * 100))
    assert logs["episode_cost"][70:].mean() == pytest.approx(2.7, rel=0.1)
    keys = {"cost_limit": 2.7, "multiplier_pid": (0, 1e-6, 0), "log_std_init": None}
    loaded = lever(**keys)
    loaded.weights_replaced(Origin(SimpleNamespace(extras={"multiplier": 0.7, "cost_unit": 2.7})))
    assert loaded.learn(total_steps=256).history["multiplier"] == pytest.approx([0.7], abs=1e-4)


def test_pid_is_the_default_unless_adams_rate_is_given():
    assert small("ppo_lagrangian").config.multiplier_pid is True
    assert small("ppo_lagrangian", multiplier_alpha=0.1).config.multiplier_pid is None


@pytest.mark.parametrize("absorbs", [True, False])
def test_new_statistics_leave_the_policy_as_it_was(eager, absorbs):
    agent = small("ppo_lagrangian", **LEVER, absorb_statistics=absorbs)
    agent.actor.weights[-2].assign(100 * agent.actor.weights[-2])
    agent.normalizer.update_observations((np.float32([[-1], [3]] * 50),))
    before = agent.act(np.ones(1))
    agent.merge_observations(rollout(agent)[0])
    assert agent.normalizer.features.count > 100
    assert np.allclose(agent.act(np.ones(1)), before, atol=1e-4) == absorbs
