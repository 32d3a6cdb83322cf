"""A plant whose answers are known, and logs of it."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Heater(gymnasium.Env):
    """The valve acts after `delay` steps, and the best holds 66. Above 68 costs 1."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Box(0, 100, (1,))

    def __init__(self, delay=0):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.heat, self.coming, self.time = self.np_random.uniform(55, 70), [50] * self.delay, 0
        return np.float32([self.heat]), {}

    def step(self, action):
        self.coming.append(float(action[0]))
        self.heat += 0.2 * (10 + self.coming.pop(0) - self.heat) + self.np_random.normal(0, 0.1)
        self.time, cost = self.time + 1, {"cost": float(self.heat > 68)}
        return np.float32([self.heat]), -abs(self.heat - 66), False, self.time == 25, cost


def operator(observation):
    return np.float32([50 + 0.5 * (62 - observation[0])])


def logged(episodes=160, noise=10, delay=0):
    """Columns by name."""
    env, rng, rows = Heater(delay), np.random.default_rng(0), []
    for episode in range(episodes):
        seen = env.reset(seed=episode)[0]
        for time in range(25):
            action = np.clip(operator(seen) + rng.normal(0, noise), 0, 100)
            after, reward, *_, info = env.step(action)
            rows.append([episode, 100 * episode + time, seen[0], action[0], reward, info["cost"]])
            seen = after
    return dict(
        zip(("batch", "minute", "T", "valve", "profit", "hot"), np.round(rows, 3).T, strict=True)
    )


OPTIONS = {"observe": "T", "act": "valve", "reward": "profit", "episode": "batch"}
