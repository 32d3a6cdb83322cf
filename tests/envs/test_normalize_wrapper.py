import gymnasium
import numpy as np
import pytest

from agents.envs import NormalizeWrapper
from agents.errors import UsageError
from tests.probes import Counting, Drift


def played(**options):
    """It has seen the times 0, 1, 2, 3, and the returns 1, 2.5, 4.25."""
    env = NormalizeWrapper(Counting(), gamma=0.5, **options)
    env.reset()
    return env, [env.step(np.float32([0])) for _ in range(3)][-1]


def test_it_scales_by_the_moments_of_observations_and_of_discounted_returns():
    env, (observation, reward, *_) = played()
    assert observation == pytest.approx([1.5 / np.std([0, 1, 2, 3]), 0])
    assert reward == pytest.approx(3 / np.std([1, 2.5, 4.25]))
    assert env.unnormalize_obs(observation) == pytest.approx([3, 0])
    assert env.unnormalize_reward(reward) == pytest.approx(3)
    assert env.observation_space.contains(observation)


def test_clipping_and_switching_off():
    observation, reward, *_ = played(clip_obs=1, clip_reward=2)[1]
    assert (observation[0], reward) == (1, 2)
    observation, reward, *_ = played(norm_obs=False, norm_reward=False)[1]
    assert (observation[0], reward) == (3, 3)


def test_saved_moments_load_and_stay_frozen_outside_training(tmp_path):
    env, last = played()
    env.save(tmp_path)
    other = NormalizeWrapper(Counting())
    other.load(tmp_path / "env.npz")
    other.training = False
    other.reset()
    found = [other.step(np.float32([0])) for _ in range(3)][-1]
    assert (found[0].tolist(), found[1]) == (last[0].tolist(), last[1])
    with pytest.raises(UsageError, match="statistics of shape"):
        NormalizeWrapper(Drift()).load(tmp_path)


def test_its_name():
    assert NormalizeWrapper(gymnasium.make("CartPole-v1")).get_name() == "CartPole-v1"
    assert NormalizeWrapper(Drift()).get_name() == "Drift"
