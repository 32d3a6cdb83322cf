"""Environments with forbidden actions and with hidden state. Workers import this."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Doors(gymnasium.Env):
    """Pays the number of the door. Some are locked at each step, and trying one is an error."""

    observation_space = spaces.Box(0, 9, (1,), np.float32)
    action_space = spaces.Discrete(4, start=1)

    def __init__(self, where="info", spoil=None):
        self.where, self.spoil, self.open = where, spoil, np.zeros(4, np.int8)
        if where == "observation":
            seen = {"time": self.observation_space, "action_mask": spaces.MultiBinary(4)}
            self.observation_space = spaces.Dict(seen)
        if where == "method":
            self.action_masks = lambda: self.open

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.length = 0, self.np_random.integers(3, 6)
        return self.shown()

    def step(self, action):
        assert self.open[action - 1], "a locked door was tried"
        self.time += 1
        seen, info = self.shown()
        return seen, float(action), self.time == self.length, False, info | {"cost": 0}

    def shown(self):
        self.open[:] = self.np_random.permutation([0, 0, 1, 1]) * (self.time < self.length)
        mask = self.spoil(self.open) if self.spoil and self.time == 2 else self.open
        seen = np.float32([self.time])
        if self.where == "observation":
            return {"time": seen, "action_mask": mask.copy()}, {}
        return seen, {} if self.where == "method" or mask is None else {self.key: mask}

    @property
    def key(self):
        return "action_mask" if self.where == "info" else self.where


def unlocked(env, observation, info):
    return env.open.astype(bool).tolist()


class Errand(gymnasium.Env):
    """The first observation names one of four shops, and nothing later does.

    After a walk, going to that shop pays 1. At each step before, half of the actions are forbidden,
    and the last allowed one pays 0.1. The observation does not show which. The best return is 1.5.
    """

    metadata = {"render_modes": ["rgb_array"]}
    observation_space = spaces.Box(0, 1, (5,), np.float32)
    action_space = spaces.Discrete(4)
    render_mode = "rgb_array"

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shop, self.time = self.np_random.integers(4), 0
        return np.eye(5, dtype=np.float32)[self.shop], self.info()

    def step(self, action):
        assert self.mask[action], "a forbidden action was sent"
        self.time += 1
        is_over = self.time > 5
        reward = action == self.shop if is_over else 0.1 * (action == np.flatnonzero(self.mask)[-1])
        return np.float32([0, 0, 0, 0, self.time == 5]), float(reward), is_over, False, self.info()

    def info(self):
        self.mask = self.np_random.permutation([True, True, False, False]) | (self.time == 5)
        return {"action_mask": self.mask, "cost": 0}

    def render(self):
        return np.full((8, 8, 3), 40 * self.time, np.uint8)
