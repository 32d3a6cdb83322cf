"""Small tasks with a rule that can be cloned."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Homing(gymnasium.Env):
    """A point is paid for staying near zero, for 20 steps."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = spaces.Box(-2.0, 2.0, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = self.np_random.uniform(-5, 5), 0
        return self._seen(), {}

    def step(self, action):
        self.place, self.time = self.place + 0.5 * float(action[0]), self.time + 1
        return self._seen(), -abs(self.place), self.time == 20, False, {"cost": 0.0}

    def _seen(self):
        return np.float32([1000 + self.place, self.time])  # useless until it is normalised


def go_home(observation):
    return np.clip([1000 - observation[0]], -1.5, 1.5)


class Signs(gymnasium.Env):
    """Five steps. A lamp in an image pays its own door, and the mask shuts one of the three."""

    observation_space = spaces.Dict(
        lamp=spaces.Box(0, 255, (6, 6, 1), np.uint8), time=spaces.Discrete(6)
    )
    action_space = spaces.Discrete(3, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._next()

    def step(self, action):
        assert self.mask[action - 1]
        self.time, reward = self.time + 1, float(action - 1 == self.door)
        observation, info = self._next()
        return observation, reward, self.time == 5, False, info

    def _next(self):
        self.door, shut = self.np_random.permutation(3)[:2]
        self.mask, lamp = np.arange(3) != shut, np.zeros((6, 6, 1), np.uint8)
        lamp[2 * self.door : 2 * self.door + 2] = 255
        return {"lamp": lamp, "time": self.time}, {"action_mask": self.mask}


def read_lamp(observation):
    return 1 + int(observation["lamp"][::2, 0, 0].argmax())


class Cue(gymnasium.Env):
    """A sign is shown at the start, and asked for four steps later."""

    observation_space = spaces.Box(-1, 4, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.time = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.sign - 1, 0]), {}

    def step(self, action):
        self.time += 1
        is_over = self.time == 4
        return (
            np.float32([0, self.time]),
            float(is_over and action == self.sign),
            is_over,
            False,
            {},
        )


class Recall:
    def reset(self):
        self.sign = None

    def __call__(self, observation):
        self.sign = int(observation[0] > 0) if self.sign is None else self.sign
        return self.sign * int(observation[1] == 3)
