"""Centred rewards describe the same task, in a unit that a critic can fit."""

import numpy as np
import pytest
from gymnasium import spaces

from agents.spaces.normalizer import Normalizer
from agents.spaces.observations import ObservationLayout
from tests.probes import Counting
from tests.small import small

GAMMA = 0.9


def fed(rewards, terminated, ended=None):
    layout = ObservationLayout(spaces.Box(-1, 1, (1,)))
    normalizer = Normalizer(layout, gamma=GAMMA, centers=True, discount=GAMMA)
    ended = terminated if ended is None else ended
    normalizer.update_returns(
        rewards[:, None], ended[:, None], np.zeros(1), (), terminated[:, None]
    )
    return normalizer


@pytest.mark.parametrize("seed", range(5))
def test_every_policy_has_the_values_that_it_had(seed):
    rng = np.random.default_rng(seed)
    rewards, terminated = rng.normal(rng.normal(0, 50), 1, 30), rng.random(30) < 0.2
    normalizer = fed(rewards, terminated)
    moves = GAMMA * rng.dirichlet(np.ones(30), 30) * ~terminated[:, None]
    raw, scaled = (
        np.linalg.solve(np.eye(30) - moves, paid)
        for paid in (rewards, normalizer.scale_rewards(rewards, terminated))
    )
    np.testing.assert_allclose(normalizer.raw_values(scaled), raw)


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e4), (1e-3, -50)])
def test_neither_unit_nor_offset_matters_where_episodes_are_only_cut(unit, offset):
    rewards, never = np.random.default_rng(0).normal(size=200), np.zeros(200, bool)
    cut, other = np.arange(200) % 50 == 49, unit * (rewards + offset)
    expected = fed(rewards, never, cut).scale_rewards(rewards)
    np.testing.assert_allclose(fed(other, never, cut).scale_rewards(other), expected, atol=1e-6)


def test_rare_prizes_are_not_clipped_to_one_size():
    rewards = np.zeros(30_000)
    rewards[[9999, 19_999, 29_999]] = 1, 2, 3
    scaled = fed(rewards, rewards > 0).scale_rewards(rewards, rewards > 0)[rewards > 0]
    np.testing.assert_allclose(scaled, [5 / 3, 10 / 3, 5], atol=0.01)


def test_rewards_that_never_vary_leave_no_magnified_rounding_error():
    rewards, never = np.full(100, 0.1), np.zeros(100, bool)
    assert np.abs(fed(rewards, never).scale_rewards(rewards.astype("f"))).max() < 0.01


@pytest.mark.parametrize("algorithm", ["ppo", "td3"])
def test_a_critic_knows_a_large_offset_from_the_start(eager, algorithm):
    keys = {"environment": lambda: Counting(5, "truncated"), "gamma": 0.99}
    agent = small(algorithm, **keys, reward_transform=lambda reward: reward + 1000)
    agent.learn()
    assert agent.value([2, 0]) == pytest.approx(100_300, abs=50)
