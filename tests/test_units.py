"""No result depends on the unit or the offset of an observation, or on the unit of reward."""

import gymnasium
import numpy as np
import pytest

from agents import check
from tests.probes import Drift, Steered
from tests.small import ALGORITHMS, flat, small

pytestmark = pytest.mark.usefixtures("eager")


class InUnits(gymnasium.Wrapper):
    """It pays nothing for its first `unpaid` steps."""

    def __init__(self, env, unit=1.0, offset=0.0, unpaid=0):
        super().__init__(env)
        self.unit, self.offset, self.unpaid = unit, offset, unpaid
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,), np.float64)

    def reset(self, **options):
        seen, info = self.env.reset(**options)
        return self.unit * (seen.astype(float) + self.offset), info

    def step(self, action):
        seen, reward, *rest = self.env.step(action)
        self.unpaid -= 1
        return (
            self.unit * (seen.astype(float) + self.offset),
            self.unit * reward * (self.unpaid < 0),
            *rest,
        )


def learned(algorithm, **units):
    kind = Steered if algorithm == "dqn" else Drift
    agent = small(algorithm, environment=lambda: InUnits(kind(), **units), total_steps=64)
    # The rollout that gives the first statistics has none to act by.
    (kernel := agent.actor.trainable_weights[-2]).assign(0 * kernel)
    first = flat(agent.actor.weights + agent.critic.weights)
    agent.learn()
    return flat(agent.actor.weights + agent.critic.weights) - first


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_on_its_defaults_each_agent_learns_the_same_weights(algorithm):
    plain = learned(algorithm)
    for unit, offset in ((1e-6, 0), (1e6, 30)):
        found = learned(algorithm, unit=unit, offset=offset)
        assert np.linalg.norm(found - plain) < 0.01 * np.linalg.norm(plain)


@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
def test_nor_do_rewards_that_first_come_after_training_has_begun(algorithm):
    plain, found = (learned(algorithm, unit=unit, unpaid=40) for unit in (1, 1e6))
    assert np.linalg.norm(found - plain) < 0.01 * np.linalg.norm(plain)


def in_millions():
    return InUnits(Drift(), 1e6)


def test_the_check_has_no_advice_on_units(capsys):
    assert check.main(["--env=tests.test_units:in_millions", "--steps=50"]) == 0
    assert "normalize" not in capsys.readouterr().out
