"""Environments whose answers are known. Workers import this, so it has no TensorFlow."""

import copy
import os
import sys
import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Counting(gymnasium.Env):
    """Shows (time, the last action), pays the new time, and ends after `length` steps."""

    def __init__(self, length=3, ending="terminated", low=-1.0, high=1.0):
        self.length, self.ending = length, ending
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = spaces.Box(low, high, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        over = self.time >= self.length
        observation = np.array([self.time, action[0]], np.float32)
        ends = (over and self.ending == "terminated", over and self.ending == "truncated")
        return observation, float(self.time), *ends, {"time": self.time}


class Cartridge(Counting):
    """As an Atari game: a seed reloads it, and its own randomness runs on between seeds."""

    loads = 0

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            Cartridge.loads += 1
            self.hidden = seed % 1000
        return super().reset(seed=seed)

    def step(self, action):
        self.hidden = (self.hidden * 21 + 1 + int(action[0] > 0)) % 1000
        observation, _, *rest = super().step(action)
        return observation, self.hidden / 1000, *rest


class Drift(gymnasium.Env):
    """Random in every way, through its own generator alone. It reports a cost."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float32)
    action_space = spaces.Box(-1.0, 3.0, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = self.np_random.normal(5, 2, 3), 0
        return self.place.astype(np.float32), {}

    def step(self, action):
        self.time += 1
        self.place = self.place + np.append(action - 1, 0) + self.np_random.normal(0, 0.3, 3)
        reward, cost = -abs(self.place[0] - 5), float(self.place[1] > 6)
        ends = (bool(self.np_random.random() < 0.08), self.time >= 13)
        return self.place.astype(np.float32), reward, *ends, {"cost": cost}


class Steered(Drift):
    action_space = spaces.Discrete(3, start=-1)

    def step(self, action):
        return super().step(np.array([1 + action, 1]))


class Unseeded(Drift):
    def step(self, action):
        self.place = self.place + np.random.default_rng().normal(size=3)
        observation, reward, *_, info = super().step(action)
        return observation, reward, False, False, info


class History(Drift):
    """Walks through a history that no seed brings back."""

    day = 0

    def step(self, action):
        self.day += 1
        observation, _, *rest = super().step(action)
        return observation, self.day % 7, *rest


class Unhurried(Drift):
    """Slow enough to be stopped in mid-run. A file named `hurry` lets it run on."""

    def step(self, action):
        if not os.path.exists("hurry"):  # noqa: PTH110
            time.sleep(0.002)
        return super().step(action)


class Tattling(Drift):
    def step(self, action):
        print("an environment that prints")
        *result, info = super().step(action)
        return *result, {**info, "tensorflow": "tensorflow" in sys.modules, "pid": os.getpid()}


class Faulty(Drift):
    """`fault` changes what the `at`-th step of its life gives."""

    def __init__(self, fault, at):
        self.fault, self.left = fault, at

    def step(self, action):
        self.left -= 1
        result = super().step(action)
        return self.fault(*result) if self.left == 0 else result


class AnySpaces(gymnasium.Env):
    """Shows random members of one space, and insists on members of the other."""

    def __init__(self, observation_space, action_space):
        self.observation_space = copy.deepcopy(observation_space)
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert is_member(action, self.action_space), action
        ended = bool(self.np_random.random() < 0.2)
        return self.observation_space.sample(), self.np_random.normal(), ended, False, {"cost": 0}


class Mimic(gymnasium.Env):
    """One step, which pays for naming the sign of a reading of `offset` ± `scale`."""

    action_space = spaces.Discrete(2)

    def __init__(self, offset=0.0, scale=1.0):
        self.offset, self.scale = offset, scale
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = self.np_random.integers(2)
        self.shown = np.array([self.offset + self.scale * (2 * self.sign - 1)])
        return self.shown, {}

    def step(self, action):
        return self.shown, float(action == self.sign), True, False, {}


class Spot(Mimic):
    """The same, with the sign shown as the row of a bright line."""

    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(0, 255, (6, 6, 1), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = np.zeros((6, 6, 1), np.uint8)
        self.shown[1 + 3 * self.sign] = 255
        return self.shown, {}


def is_member(value, space):
    """Stricter than `contains`: the dtype and the shape are the space's own."""
    if isinstance(space, spaces.Dict):
        return value.keys() == space.keys() and all(is_member(value[k], space[k]) for k in space)
    if isinstance(space, spaces.Tuple):
        return all(is_member(*pair) for pair in zip(value, space, strict=True))
    return value.dtype == space.dtype and value.shape == space.shape and space.contains(value)


def random_space(rng, images=False, depth=2):
    """Any supported space, with awkward bounds, starts, ranks and names."""
    shape = tuple(rng.integers(1, 4, rng.integers(0, 4)).tolist())
    kind = rng.integers(7 if depth else 5)
    if kind == 0 and images and rng.random() < 0.5:
        return spaces.Box(0, 255, [(6, 7), (6, 7, 3), (2, 8, 6)][rng.integers(3)], np.uint8)
    if kind == 0:
        dtype = [np.int8, np.int64, np.uint8][rng.integers(3)]
        return spaces.Box(int(rng.integers(3)), int(rng.integers(3, 9)), shape, dtype)
    if kind == 1:
        dtype = [np.float16, np.float32, np.float64][rng.integers(3)]
        low = rng.normal(0, 10, shape).astype(dtype)
        high = np.where(rng.random(shape) < 0.2, np.inf, low + rng.choice([0, 0.1, 30], shape))
        return spaces.Box(np.asarray(low), np.maximum(high.astype(dtype), low)[...], shape, dtype)
    if kind == 2:
        return spaces.Discrete(int(rng.integers(1, 5)), start=int(rng.integers(-3, 4)))
    if kind == 3:
        shape = shape or (2,)
        return spaces.MultiDiscrete(rng.integers(1, 4, shape), start=rng.integers(-3, 4, shape))
    if kind == 4:
        return spaces.MultiBinary(shape or 3)
    children = [random_space(rng, images, depth - 1) for _ in range(rng.integers(1, 4))]
    if kind == 5:
        return spaces.Tuple(children)
    names = rng.permutation(["a/b", "a b", "größe", "class", "0", "a_b"]).tolist()
    return spaces.Dict(list(zip(names, children, strict=False)))
