"""A constrained problem with a known optimum, and agents on it that compile only once."""

import dataclasses

import gymnasium
import numpy as np
from gymnasium import spaces

PAY = np.array([0.8, 0.6])


class Lever(gymnasium.Env):
    """One step, which pays PAY · a and costs 10 ‖a‖². The best action lies along PAY."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = spaces.Box(-1.0, 1.0, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.normal(size=1).astype(np.float32), {}

    def step(self, action):
        cost = 10 * float(action @ action)
        return np.zeros(1, np.float32), float(PAY @ action), True, False, {"cost": cost}


def reusable(agent):
    """A function that gives the agent as new, with keys changed that no program has traced."""
    config = agent.config
    with agent.rollouts.running():
        first = agent.run.capture(agent)

    def renewed(**keys):
        agent.run.restore(agent, first)
        agent.config = dataclasses.replace(config, **keys)
        return agent

    return renewed


def columns(history):
    return {name: np.array(values, float) for name, values in history.history.items()}
