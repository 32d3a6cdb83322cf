"""Knapsacks with their optimum, and the rules of dispatching."""

from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from scipy.optimize import Bounds, LinearConstraint, milp

from agents.envs.tasks import dispatch

RULES = {"shortest first": dispatch.shortest_first, "earliest due": dispatch.earliest_due}
RULES |= {
    f"apparent tardiness, k={k}": partial(dispatch.apparent_tardiness, look_ahead=k)
    for k in (0.5, 1.0, 1.5, 2.0, 3.0)
}


class Knapsack(gymnasium.Env[Any, Any]):
    """Weights and values are uniform in [0, 1], and the sack holds a quarter of their number.

    An item that is taken, or no longer fits, leaves the list.
    """

    def __init__(self, fewest: int = 10, most: int = 20, rows: int | None = None) -> None:
        self._counts, rows = (fewest, most + 1), rows or most
        self._rows = rows
        self.observation_space = spaces.Dict(
            {
                "goods": spaces.Box(0, 1, (rows, 2), np.float32),
                "present": spaces.MultiBinary(rows),
                "room": spaces.Box(0, np.inf, (1,), np.float32),
            }
        )
        self.action_space = spaces.Discrete(rows)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        count, rows = self.np_random.integers(*self._counts), self._rows
        self.items, self.present = np.zeros((rows, 2), np.float32), np.arange(rows) < count
        self.items[:count], self.room = self.np_random.random((count, 2)), count / 4
        return self._observation(), {}

    def step(self, action: Any) -> Any:
        weight, value = self.items[action].tolist()
        self.room, self.present[action] = self.room - weight, False
        self.present &= self.items[:, 0] <= self.room
        return self._observation(), value, not self.present.any(), False, {}

    def optimum(self, seed: int) -> float:
        self.reset(seed=seed)
        weight, value = self.items.T.astype(float)
        fits = LinearConstraint(weight[None], ub=self.room)
        return -milp(-value, integrality=1, bounds=Bounds(0, 1), constraints=fits).fun

    def _observation(self) -> dict[str, np.ndarray]:
        return {
            "goods": self.items * self.present[:, None],
            "present": self.present.astype(np.int8),
            "room": np.array([self.room], np.float32),
        }


EPISODES = {"dispatch": 2000, "knapsack": 300}
STEPS = {"dispatch": 1_000_000, "knapsack": 200_000}
# The environment, its set, and the arguments of each test.
TASKS: dict[str, tuple[Any, str, list[dict[str, int]]]] = {
    "dispatch": (dispatch.DispatchEnv, "jobs", [{}]),
    "knapsack": (Knapsack, "goods", [{}, {"fewest": 50, "most": 50}]),
}
