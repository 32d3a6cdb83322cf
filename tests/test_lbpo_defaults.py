"""LBPO with a learned σ, as a user who sets no key of learning gets it."""

import gymnasium
import numpy as np
import pytest

import agents
from benchmarks.constrained import plants
from benchmarks.constrained.tasks import TASKS, outcome
from tests.lever import Lever, columns, reusable
from tests.small import flat, on_own_schedules, rows_without_times, small

ROLLOUT = 256
LEARNED = {"environment": Lever, "num_envs": 16, "rollout": ROLLOUT, "batchsize": 64}
LEARNED |= {"noise_sigma": None, "critic_steps": 20, "max_kl": 0.1, "total_steps": 40 * ROLLOUT}


@pytest.fixture(scope="module")
def lever():
    return reusable(small("lbpo", **LEARNED))


def test_sigma_opens_where_that_is_safe_and_gives_way_to_the_mean(lever):
    logs = columns(lever(cost_limit=6.0).learn())
    sigma = logs["noise_sigma"]
    assert sigma[0] == pytest.approx(0.02) and sigma[:8].max() > 0.2 and sigma[-1] < 0.1
    assert logs["violations"][-1] <= 2
    assert logs["episode_return"][-5:].mean() > 0.9 * np.sqrt(6 / 10)


def test_sigma_stays_as_low_as_a_tight_limit_needs(lever):
    logs = columns(lever(cost_limit=0.05).learn())  # a σ of 0.05 alone costs that
    assert logs["noise_sigma"].max() < 0.05 and logs["violations"][-1] <= 2


def test_an_unsafe_start_gets_the_noise_to_find_its_way_out(lever):
    agent = lever(cost_limit=2.7)
    agent.actor.weights[-1].assign([1.0, 0.5])
    costs = columns(agent.learn())["episode_cost"]
    assert costs[0] > 7 and costs[20:].max() < 1.1 * 2.7


def test_no_random_action_is_played_to_work_out_the_defaults():
    actions = []

    def watched():
        env = plants.Tank()
        return gymnasium.wrappers.TransformAction(env, lambda x: actions.append(x) or x, None)

    cfg = {"environment": watched, "total_steps": 100_000, "log_dir": None}
    config = agents.LBPOAgent(cfg, quiet=True).config
    assert len(actions) > 500 and (np.array(actions) == 2).all()
    assert config.num_envs > 1 and config.steps_per_env % plants.Tank.length == 0


class Narrow(Lever):
    """The first noise fits between its walls, and a wide one does not."""

    def step(self, action):
        return *super().step(action)[:4], {"cost": float(np.abs(action).max() > 0.12)}


@pytest.mark.long
def test_a_limit_of_0_is_crossed_no_more_than_allowed_and_resumes_to_the_bit(eager, tmp_path):
    keys = {"environment": Narrow, "cost_limit": 0, "total_steps": 32 * 14}
    cfg = on_own_schedules("lbpo", **keys)
    whole = agents.LBPOAgent(cfg, run_dir=tmp_path / "whole", quiet=True)
    logs = columns(whole.learn())
    crossing = int(np.argmax(logs["episode_cost"] > 0))
    assert logs["alpha"][0] > 0 and 0 < crossing < 9 and logs["violations"][-1] == 1
    assert logs["noise_sigma"][crossing + 1] < 0.61 * logs["noise_sigma"][crossing]
    assert not logs["alpha"][crossing + 1 :].any()
    assert "It stopped learning" in whole.closing_remarks()[-1]

    with agents.LBPOAgent(cfg, run_dir=tmp_path / "cut", quiet=True) as first:
        first.learn(total_steps=32 * 10)
    resumed = agents.LBPOAgent.resume(tmp_path / "cut", cfg, quiet=True)
    resumed.learn(total_steps=32 * 14)
    assert rows_without_times(tmp_path / "cut") == rows_without_times(tmp_path / "whole")
    np.testing.assert_array_equal(flat(resumed.weights), flat(whole.weights))


@pytest.mark.long
@pytest.mark.parametrize(("name", "least"), [("threshold", 0.9), ("tank", 0.9), ("crane", 0.5)])
def test_bare_defaults_learn_and_keep_the_limit(name, least):
    agent = agents.LBPOAgent(
        TASKS[name].cfg | {"total_steps": 160_000, "log_dir": None}, quiet=True
    )
    result = outcome(name, agent, agent.learn().history)
    assert result.over <= 0.05 and not result.far_over and result.gain > least
