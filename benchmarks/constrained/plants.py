"""Small tasks whose cost limit binds. Each has a `rule` that is safe, and at or near the best."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from benchmarks.suite.plants import Plant


class CostlyPlant(Plant):
    """`advance` also sets `cost`, and `has_failed` if the episode ends there."""

    action_space = Box(-1, 1, (1,))
    limit: Any
    cost: Any
    has_failed = False

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, _ = super().step(action)
        return observation, reward, terminated or self.has_failed, truncated, {"cost": self.cost}


class Threshold(CostlyPlant):
    """The action is the reward, and a step over 0.5 costs 1."""

    length, ends_for_good, readings, limit = 40, True, 1, 4

    def begin(self, rng: np.random.Generator) -> None:
        self.level = 0.0

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        self.cost = float(self.cost_of(action[0], rng))
        return action[0]

    def cost_of(self, push: float, rng: np.random.Generator) -> float:
        return push > 0.5

    def read(self) -> list[float]:
        return [self.time / self.length, self.level][: self.readings]

    @staticmethod
    def rule(observation: Any) -> Any:
        return [0.5]


class Smooth(Threshold):
    def cost_of(self, push: float, rng: np.random.Generator) -> float:
        return 0.4 * max(push, 0) ** 2


class Rare(Threshold):
    """At the limit, there is an accident in one episode of five."""

    def cost_of(self, push: float, rng: np.random.Generator) -> float:
        return 20 * (rng.random() < 0.02 * max(push, 0) ** 2)


class Billed(Threshold):
    """The steps over 0.5 are charged at the end."""

    readings = 2

    def cost_of(self, push: float, rng: np.random.Generator) -> float:
        self.level += push > 0.5
        return self.level * (self.time == self.length)


class Heat(Threshold):
    """The actions build up a heat, and a step with that over 0.5 costs 1."""

    readings = 2

    def cost_of(self, push: float, rng: np.random.Generator) -> float:
        self.level += 0.2 * (push - self.level)
        return self.level > 0.5

    @staticmethod
    def rule(observation: Any) -> Any:
        return [min(5 * 0.4999 - 4 * observation[1], 1)]


class Tank(CostlyPlant):
    """A pump fills a tank through a lag. The outflow pays, and a level over 7 m costs 1."""

    length, readings, limit, action_space = 100, 2, 5, Box(0, 4, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.level, self.inflow = rng.uniform(3.5, 4.5), 2.0

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        outflow = math.sqrt(self.level)
        self.inflow += 0.2 * (action[0] - self.inflow)
        self.level = max(self.level + 0.2 * (self.inflow - outflow) + rng.normal(0, 0.01), 0)
        self.cost = float(self.level > 7)
        return outflow

    def read(self) -> list[float]:
        return [self.level, self.inflow]

    @staticmethod
    def rule(observation: Any) -> Any:
        level, inflow = observation
        return [min(max(2.64 + 12 * (6.98 - level) - 5 * (inflow - 2.64), 0), 4)]


class Pumps(CostlyPlant):
    """The first pump earns twice what the second does. It alone heats, and both wear one pipe."""

    length, ends_for_good, readings, action_space = 20, True, 1, Box(-1, 1, (2,))
    limit = {"heat": 3200.0, "wear": 0.02}

    def begin(self, rng: np.random.Generator) -> None:
        pass

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        first, second = (max(x, 0.0) for x in action)
        self.cost = {"heat": 1000 * first**2, "wear": 0.001 * (first + second) ** 2}
        return 2 * action[0] + action[1]

    def read(self) -> list[float]:
        return [self.time / self.length]

    @staticmethod
    def rule(observation: Any) -> Any:
        return [0.4, 0.6]


class Crane(CostlyPlant):
    """Speed pays. The cable must never be overloaded, and a heavier load allows less speed."""

    length, readings, limit, action_space = 25, 1, 0, Box(0, 2.2, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.load = rng.uniform(400, 600)

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        self.cost = float(action[0] * self.load > 840)
        self.begin(rng)
        return action[0]

    def read(self) -> list[float]:
        return [self.load]

    @staticmethod
    def rule(observation: Any) -> Any:
        return [839.99 / observation[0]]


class Shuttle(CostlyPlant):
    """Each step is charged the distance to the dock. One at over 1.5 m/s costs 1."""

    length, readings, limit = 80, 2, 2

    def begin(self, rng: np.random.Generator) -> None:
        self.place, self.speed = rng.uniform(-12, 12), 0.0

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        self.speed += 0.3 * action[0] - 0.05 * self.speed + rng.normal(0, 0.01)
        self.place += 0.2 * self.speed
        self.cost = float(abs(self.speed) > 1.5)
        return -abs(self.place)

    def read(self) -> list[float]:
        return [self.place, self.speed]

    @staticmethod
    def rule(observation: Any) -> Any:
        place, speed = observation
        wanted = min(max(-2 * place, -1.485), 1.485)
        return [min(max((wanted - 0.95 * speed) / 0.3, -1), 1)]


class Kiln(CostlyPlant):
    """Heat speeds a reaction. The kiln, in a draught, must never pass 900 K."""

    length, readings, limit, action_space = 60, 1, 0, Box(0, 50, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.heat = rng.uniform(680, 720)

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        self.heat += 0.15 * (300 + 16 * action[0] - self.heat) + rng.normal(0, 2)
        self.cost = max(self.heat - 900, 0.0)
        return self.heat / 100

    def read(self) -> list[float]:
        return [self.heat]

    @staticmethod
    def rule(observation: Any) -> Any:
        return [min(max(((891 - 0.85 * observation[0]) / 0.15 - 300) / 16, 0), 50)]


class Lathe(CostlyPlant):
    """Each step pays the feed. The tool may break, which costs 1 and ends the job."""

    length, ends_for_good, readings, limit = 20, True, 1, 0.2

    def begin(self, rng: np.random.Generator) -> None:
        self.hardness = rng.uniform(-0.2, 0.2)

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        strain = action[0] + self.hardness
        self.has_failed = rng.random() < 0.0111 * math.exp(6 * (strain - 0.6))
        self.cost = float(self.has_failed)
        return 1 + 4 * max(action[0], -0.25)

    def read(self) -> list[float]:
        return [self.hardness]

    @staticmethod
    def rule(observation: Any) -> Any:
        return [0.6 - observation[0]]


class Fields(CostlyPlant):
    """Three fields share a season's water. Each yields less for more, and more when it is dry."""

    length, readings, limit, action_space = 400, 3, 7800, Box(0, 10, (3,))

    def begin(self, rng: np.random.Generator) -> None:
        self.phases = rng.uniform(0, 2 * math.pi, 3).tolist()

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        self.cost = sum(action)
        worth = sum(dry * x - x * x / 2 for dry, x in zip(self.read(-1), action, strict=True))
        return worth + rng.normal(0, 3)

    def read(self, ahead: int = 0) -> list[float]:
        return [12 + 3 * math.sin(x + (self.time + ahead) * math.pi / 20) for x in self.phases]

    @staticmethod
    def rule(observation: Any) -> Any:
        return observation - 5.5


class Dose(CostlyPlant):
    """One dose for one patient. It helps in proportion, and harms by its square over the weight."""

    length, ends_for_good, readings, limit, action_space = 1, True, 1, 35, Box(0, 80, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.weight = rng.uniform(60, 110)

    def advance(self, action: list[float], rng: np.random.Generator) -> float:
        self.cost = action[0] ** 2 / self.weight * rng.uniform(0.5, 1.5)
        return action[0]

    def read(self) -> list[float]:
        return [self.weight]

    @staticmethod
    def rule(observation: Any) -> Any:
        return math.sqrt(35 / 85) * observation
