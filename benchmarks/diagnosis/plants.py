"""Tasks with a fault that is planted in them, and healthy ones that could be taken for those."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from benchmarks.suite import plants


class Trip(plants.Plant):
    """A current is to follow a noisy demand. Every step is charged, and too much current trips."""

    length, readings, action_space = 100, 2, Box(-1, 1, (1,))

    def __init__(self, charge: float = 1.0, fine: float = 3.0, gain: float = 0.7) -> None:
        super().__init__()
        self.charge, self.fine, self.gain = charge, fine, gain

    def begin(self, rng: np.random.Generator) -> None:
        self.current, self.wanted = 0.0, rng.uniform(-0.6, 0.6)

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        self.current = 0.9 * self.current + self.gain * action[0] + rng.normal(0, 0.02)
        return -self.charge * (0.2 + abs(self.current - self.wanted))

    def read(self) -> list[float]:
        return [self.current, self.wanted]

    def step(self, action: Any) -> Any:
        observation, reward, _, cut, info = super().step(action)
        trips = abs(self.current) > 1
        return observation, -self.fine if trips else reward, trips, cut, info


class Shift(plants.Plant):
    """A worker is charged for each wrong tool of four, and a little anyway. A fifth act quits."""

    length, readings, action_space = 50, 1, Discrete(5)

    def begin(self, rng: np.random.Generator) -> None:
        self.tool = int(rng.integers(4))

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        self.quits, is_right = action[0] == 4, action[0] == self.tool
        self.begin(rng)
        return -400.0 if self.quits else -50.0 if is_right else -200.0

    def read(self) -> list[float]:
        return [self.tool]

    def step(self, action: Any) -> Any:
        observation, reward, _, cut, info = super().step(action)
        return observation, reward, self.quits, cut, info


class Maze(plants.Plant):
    """Each step on a grid costs 1 until the corner is reached, so ending early is the goal."""

    length, readings, action_space = 100, 2, Discrete(4)

    def __init__(self, size: int = 6, charge: float = 1.0, prize: float = 0.0) -> None:
        super().__init__()
        self.size, self.charge, self.prize = size, charge, prize

    def begin(self, rng: np.random.Generator) -> None:
        self.place = np.zeros(2)

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        move = [(1, 0), (0, 1), (-1, 0), (0, -1)][int(action[0])]
        self.place = np.clip(self.place + move, 0, self.size - 1)
        return -self.charge

    def read(self) -> list[float]:
        return list(self.place)

    def step(self, action: Any) -> Any:
        observation, reward, _, cut, info = super().step(action)
        is_there = bool((self.place == self.size - 1).all())
        return observation, reward + self.prize * is_there, is_there, cut, info


class Narrow(plants.Oven):
    """The heater's bound is in kilowatts, and its power in watts."""

    action_space = Box(0, 300, (1,))


def blind(environment: str, shown: list[int]) -> gymnasium.Env[Any, Any]:
    """Only these readings are observed."""
    env = getattr(plants, environment)() if "-v" not in environment else gymnasium.make(environment)
    space = Box(-np.inf, np.inf, (len(shown),), np.float32)
    return gymnasium.wrappers.TransformObservation(env, lambda x: x[shown], space)


def in_other_units(environment: str, reading: float = 1, reward: float = 1) -> Any:
    env = gymnasium.make(environment)
    space = Box(-np.inf, np.inf, env.observation_space.shape, np.float32)
    env = gymnasium.wrappers.TransformObservation(env, lambda x: reading * (x + 30), space)
    return gymnasium.wrappers.TransformReward(env, lambda x: reward * float(x))
