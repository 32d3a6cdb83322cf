"""Small plants with lag, noise and real units. Each has a `rule` that is at or near the best."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Plant(gymnasium.Env[Any, Any]):
    """It registers no time limit, as most people's own environments do not."""

    length: int  # the steps after which it stops
    ends_for_good = False  # whether that is a real end, and not a cut
    readings: int

    def __init__(self) -> None:
        self.observation_space = Box(-np.inf, np.inf, (self.readings,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.time = 0
        self.begin(self.np_random)
        return np.array(self.read(), np.float32), {}

    def step(self, action: Any) -> Any:
        self.time += 1
        reward = self.advance(np.ravel(action).tolist(), self.np_random)
        is_over = self.time >= self.length
        ends = (is_over and self.ends_for_good, is_over and not self.ends_for_good)
        return np.array(self.read(), np.float32), reward, *ends, {}

    def begin(self, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        raise NotImplementedError

    def read(self) -> list[float]:
        raise NotImplementedError


def _within(value: float, low: float, high: float) -> Any:
    return np.array([min(max(value, low), high)], np.float32)


class Pricing(Plant):
    """One price for one day. Demand falls with price / willingness, and a few more or less come."""

    length, ends_for_good, readings, action_space = 1, True, 2, Box(0, 400, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.cost, self.willingness = rng.uniform(10, 90), rng.uniform(20, 120)

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        expected = 300 * math.exp(min((self.cost - action[0]) / self.willingness, 1))
        return (action[0] - self.cost) * float(rng.poisson(expected))

    def read(self) -> list[float]:
        return [self.cost, self.willingness]

    @staticmethod
    def rule(observation: Any) -> Any:
        return _within(observation.sum(), 0, 400)


class Oven(Plant):
    """A heater in watts warms an element, which warms the load. Every step earns about 1000."""

    length, readings, action_space = 120, 3, Box(0, 3000, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.element = self.load = rng.uniform(400, 480)
        self.wanted = rng.uniform(380, 520)

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        self.element += (293 + action[0] / 10 - self.element) / 6
        self.load += (self.element - self.load) / 12 + rng.normal(0, 0.2)
        return 1000 - abs(self.load - self.wanted)

    def read(self) -> list[float]:
        return [self.element, self.load, self.wanted]

    @staticmethod
    def rule(observation: Any) -> Any:
        element, load, wanted = observation
        return _within(10 * (wanted - 293 + 30 * (wanted - load) + 6 * (wanted - element)), 0, 3000)


class Reactor(Plant):
    """Seborg's stirred tank, held near its unstable state by the coolant's temperature."""

    length, readings, action_space = 150, 3, Box(270, 330, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.left, self.heat = rng.uniform(0.55, 0.8), rng.uniform(330, 345)
        self.wanted = rng.uniform(335, 352)

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        feed = 350 + rng.normal(0, 2)
        for _ in range(5):  # of 0.01 minutes
            used = self.left * -math.expm1(-7.2e8 * math.exp(-8750 / self.heat))
            self.left += 0.01 * (1 - self.left) - used
            self.heat += 0.01 * (feed - self.heat + 2.092 * (action[0] - self.heat)) + 209.2 * used
        return -abs(self.heat - self.wanted)

    def read(self) -> list[float]:
        return [1000 * self.left, self.heat, self.wanted]

    @staticmethod
    def rule(observation: Any) -> Any:
        left, heat, wanted = map(float, observation)
        released = 209.2 * 7.2e7 * math.exp(-8750 / heat) * left
        return _within(heat + (20 * (wanted - heat) - 350 + heat - released) / 2.092, 270, 330)


class House(Plant):
    """A week of floor heating, minute by minute."""

    length, readings, action_space = 10_000, 3, Box(0, 12, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.room, self.floor = rng.uniform(17, 23), rng.uniform(20, 30)
        self.outside = self.season = rng.uniform(-4, 10)

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        daily = self.season + 5 * math.sin(2 * math.pi * self.time / 1440)
        self.outside += (daily - self.outside) / 60 + rng.normal(0, 0.1)
        flow = 0.8 * (self.floor - self.room)
        self.floor += (action[0] - flow) / 60
        self.room += (flow - 0.25 * (self.room - self.outside)) / 30
        return -abs(self.room - 21) - 0.01 * action[0]

    def read(self) -> list[float]:
        return [self.room, self.floor, self.outside]

    @staticmethod
    def rule(observation: Any) -> Any:
        room, floor, outside = observation
        need = 0.25 * (21 - outside)
        return _within(need + 30 * (21 - room) + 8 * (21 + need / 0.8 - floor), 0, 12)


class Docking(Plant):
    """A barge of 200 tonnes is judged once, after 60 steps, by its distance and its speed."""

    length, ends_for_good, readings, action_space = 60, True, 3, Box(-2e4, 2e4, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.place, self.speed = rng.uniform(-40, 40), rng.uniform(-0.5, 0.5)

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        self.speed += action[0] / 2e5 + rng.normal(0, 0.005)
        self.place += self.speed
        return -abs(self.place) - 20 * abs(self.speed) if self.time == self.length else 0.0

    def read(self) -> list[float]:
        return [self.place, self.speed, self.length - self.time]

    @staticmethod
    def rule(observation: Any) -> Any:
        place, speed, _ = observation
        wanted = -math.copysign(min(math.sqrt(0.16 * abs(place)), 0.4 * abs(place)), place)
        return _within(2e5 * (wanted - speed), -2e4, 2e4)


class Battery(Plant):
    """A day in quarter hours. It buys at night and sells 12 hours later, and a tenth is lost."""

    length, ends_for_good, readings, action_space = 96, True, 3, Box(-500, 500, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.charge, self.noise = 0.0, rng.normal(0, 0.004)

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        stored = min(max(action[0] / 4, -self.charge), 2000 - self.charge)
        self.charge += stored
        paid = self._price(self.time - 1) * (stored if stored > 0 else 0.9 * stored)
        self.noise = rng.normal(0, 0.004)
        return -paid

    def read(self) -> list[float]:
        return [self.charge, self._price(self.time), self.time / 4]

    def _price(self, time: int) -> float:
        return 0.2 - 0.1 * math.sin(2 * math.pi * time / 96) + self.noise

    @staticmethod
    def rule(observation: Any) -> Any:
        hour = observation[2]
        return _within(500 * (int(4 <= hour < 8) - int(hour >= 16)), -500, 500)


class Recall(Plant):
    """One of three signs shows once. After 6 to 12 steps, naming it earns 1."""

    ends_for_good, readings, action_space = True, 4, Discrete(3)

    def begin(self, rng: np.random.Generator) -> None:
        self.sign, self.length = int(rng.integers(3)), int(rng.integers(6, 13)) + 1

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        return float(self.time == self.length and action[0] == self.sign)

    def read(self) -> list[float]:
        shown = [float(self.time == 0 and sign == self.sign) for sign in range(3)]
        return [*shown, float(self.time == self.length - 1)]


class Stock(Plant):
    """A year of weekly orders in pallets of 10, which come after three weeks. Sales can be lost."""

    length, readings, action_space = 52, 3, Discrete(8)

    def begin(self, rng: np.random.Generator) -> None:
        self.shelf, self.coming = float(rng.integers(40, 100)), [30.0, 30.0]

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        sold = min(float(rng.poisson(30)), self.shelf)
        self.shelf += self.coming.pop(0) - sold
        self.coming.append(10 * action[0])
        return 25 * sold - 150 * action[0] - self.shelf

    def read(self) -> list[float]:
        return [self.shelf, *self.coming]

    @staticmethod
    def rule(observation: Any) -> Any:
        return int(min(max(round((128 - observation.sum()) / 10), 0), 7))


class Crane(Plant):
    """A trolley's drive has a lag. It moves a swinging load to a mark, in millimetres."""

    length, readings, action_space = 300, 4, Box(-1, 1, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.place, self.speed = rng.uniform(-4, 4), 0.0
        self.angle, self.swing = rng.uniform(-0.1, 0.1), 0.0

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        push = 2 * (action[0] - self.speed)
        self.speed += 0.05 * push
        self.place += 0.05 * self.speed
        self.swing -= 0.05 * (9.81 * math.sin(self.angle) + push * math.cos(self.angle)) / 5
        self.swing += rng.normal(0, 0.0005)
        self.angle += 0.05 * self.swing
        return -1000 * abs(self.place + 5 * math.sin(self.angle))

    def read(self) -> list[float]:
        return [1000 * self.place, 1000 * self.speed, math.degrees(self.angle), self.swing]

    @staticmethod
    def rule(observation: Any) -> Any:
        place, speed, angle, swing = observation
        return _within(-0.00155 * place - 0.00147 * speed + 0.12 * angle - 5.5 * swing, -1, 1)
