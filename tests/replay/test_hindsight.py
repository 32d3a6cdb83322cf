"""Hindsight learns the environment's own task, or says why it cannot."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from agents import SACAgent
from agents.errors import RunError, UsageError
from tests.replay.test_sampler import Doubled, Walk, samples_given
from tests.small import assert_same, small

pytestmark = pytest.mark.usefixtures("eager")
RAW = {"normalize_observations": False, "normalize_rewards": False, "hindsight": True}


class Toll(Walk):
    """Long strides pay a toll, which reaches `compute_reward` through `info`."""

    def step(self, action):
        seen, _, *ends, _ = Walk.step(self, action)
        info = {"toll": 50.0} if action > 1.5 else {}
        return seen, self.compute_reward(*seen.values(), info), *ends, info

    def compute_reward(self, achieved_goal, desired_goal, info):
        tolls = [each.get("toll", 0) for each in np.atleast_1d(info)]
        return super().compute_reward(achieved_goal, desired_goal, info) - np.squeeze(tolls)


@pytest.mark.parametrize("keys", [{}, {"workers": 2}])
def test_what_compute_reward_reads_from_info_is_replayed(keys):
    (sample,) = samples_given(small("sac", environment=Toll, **RAW, batchsize=64, **keys))
    place, goal = np.moveaxis(sample.next_observation[0], -1, 0)
    is_long = sample.action[..., 0] > 0
    assert is_long[goal != -7].any()
    np.testing.assert_allclose(sample.reward, -np.abs(place - goal) - 50 * is_long, atol=1e-4)


def test_it_resumes_to_the_bit(tmp_path):
    keys = {"environment": Toll, "hindsight": True}
    (whole := small("sac", **keys, total_steps=64)).learn()
    small("sac", tmp_path, **keys).learn()
    (resumed := SACAgent.resume(tmp_path, keys | {"total_steps": 64}, quiet=True)).learn()
    assert_same(resumed.get_weights(), whole.get_weights())


class Ends(Walk):
    """Every fifth step ends the episode, either at the goal or by a fall."""

    def __init__(self, arrives):
        self.arrives = arrives

    def step(self, action):
        seen, _, _, is_over, _ = super().step(action)
        seen["achieved_goal"] = seen["desired_goal"] if is_over and self.arrives else self.place
        return seen, self.compute_reward(*seen.values(), {}), is_over, False, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(axis=-1).astype(float)


def test_a_goal_that_ends_the_episode_needs_compute_terminated_and_a_fall_does_not():
    agent = small("sac", environment=lambda: Ends(True), hindsight=True)
    with pytest.raises(RunError, match="Give the environment compute_terminated"):
        agent.learn()
    assert agent.critic_optimizer.iterations == 0
    assert (
        small("sac", environment=lambda: Ends(False), hindsight=True).learn().history["mean_q"][-1]
    )


def halved(env):
    def halve(seen):
        return {name: x / 2 for name, x in seen.items()}

    return gymnasium.wrappers.TransformObservation(env, halve, env.observation_space)


class Bonus(gymnasium.Wrapper):
    def step(self, action):
        seen, reward, *rest = self.env.step(action)
        return seen, reward + 1, *rest


@pytest.mark.parametrize("wrapper", [Doubled, halved])
def test_a_wrapper_that_changes_the_reward_or_the_goals_is_refused(wrapper):
    with pytest.raises(UsageError, match="changes the reward or the goals"):
        small("sac", environment=Walk, env_wrappers=[wrapper], hindsight=True)


def test_any_other_rule_of_pay_stops_the_run_before_it_learns():
    agent = small("sac", environment=Walk, env_wrappers=[Bonus], hindsight=True)
    with pytest.raises(RunError, match="hindsight would learn another task"):
        agent.learn()
    assert agent.step == 0


class Pen(Walk):
    """As Gymnasium-Robotics' pen, it ignores a coordinate by indexing what may be a batch."""

    observation_space = spaces.Dict(
        {name: spaces.Box(-np.inf, np.inf, (3,)) for name in ("achieved_goal", "desired_goal")}
    )

    def shown(self):
        return {"achieved_goal": np.float32([9, 9, *self.place]), "desired_goal": np.zeros(3, "f")}

    def step(self, action):
        self.place, self.time = self.place + action, self.time + 1
        return self.shown(), -1.0, False, self.time == 5, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        gap = achieved_goal - desired_goal
        gap[2] *= np.abs(gap[2]).max() < 1 and gap.ndim > 1
        return -(np.abs(gap).max(axis=-1) > 1e-3).astype(float)


def test_a_method_that_misreads_a_batch_only_on_real_goals_is_asked_singly():
    (sample,) = samples_given(small("sac", environment=Pen, **RAW, batchsize=64))
    is_new = sample.observation[0][..., 3] == 9
    assert is_new.any() and (sample.reward == np.where(is_new, 0, -1)).all()
