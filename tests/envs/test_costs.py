import gymnasium
import numpy as np
import pytest

from agents.envs import CostWrapper, VelocityLimit
from agents.errors import UsageError
from tests.probes import Counting

PUSH = np.float32([0.5])


class SixValues(Counting):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward, 10.0, *rest


def first_step(env):
    env.reset(seed=0)
    return env.step(PUSH)


def test_the_cost_is_of_where_the_action_led_and_adds_to_one_already_there():
    def cost(observation, action, info):
        return observation[0] + action + info["time"]

    assert first_step(CostWrapper(Counting(), cost))[4] == {"time": 1, "cost": 2.5}
    twice = CostWrapper(CostWrapper(SixValues(), cost), lambda *_: True)
    assert first_step(twice)[4]["cost"] == 13.5


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda env: CostWrapper(env, lambda observation: 0), "observation, action, info"),
        (lambda env: CostWrapper(env, 3), "observation, action, info"),
        (lambda env: CostWrapper(env, lambda *_: np.inf), "must be finite"),
        (lambda env: CostWrapper(env, lambda *_: None), "single number"),
        (lambda env: CostWrapper(env, lambda observation, *_: observation > 0), "single number"),
        (lambda env: VelocityLimit(env, 1.0), "x_velocity"),
    ],
)
def test_a_cost_that_cannot_work_is_refused(wrap, message):
    with pytest.raises(UsageError, match=message):
        first_step(wrap(Counting()))


@pytest.mark.parametrize(
    ("robot", "threshold"),
    [("Hopper", 0.7402), ("Walker2d", 2.3415), ("HalfCheetah", 3.2096), ("Swimmer", 0.2282)],
)
def test_a_robot_pays_for_going_forward_too_fast(robot, threshold):
    pytest.importorskip("mujoco")
    with gymnasium.make(f"agents/{robot}Velocity-v0") as env:
        assert env.spec.max_episode_steps == 1000
        assert env.get_wrapper_attr("threshold") == threshold
        for speed, cost in [(0, 0), (-2 * threshold, 0), (2 * threshold, 1)]:
            env.reset(seed=0)
            env.unwrapped.data.qvel[0] = speed
            assert env.step(np.zeros(env.action_space.shape, np.float32))[4]["cost"] == cost
