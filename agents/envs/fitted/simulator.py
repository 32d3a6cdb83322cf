"""A fitted simulator as a Gymnasium environment, for evaluation, workers and wrappers."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from agents.envs.fitted.dynamics import Dynamics
from agents.envs.fitted.folder import read_simulator


class FittedEnv(gymnasium.Env[Any, Any]):
    """An episode starts at a row of the log, and follows one member. Its rewards include fines."""

    def __init__(self, folder: Path) -> None:
        self.about, self.arrays = read_simulator(folder)
        self._dynamics = Dynamics(self.about, self.arrays, "trainers")
        self.observation_space = self.about.observation_space
        self.action_space = self.about.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        starts, rng = self.arrays["starts"], self.np_random
        self._state, self._member = (
            starts[rng.integers(len(starts), size=1)],
            rng.integers(self._dynamics.count),
        )
        self._time = self._outside = 0
        return self._dynamics.observe(self._state)[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        dynamics, draws = self._dynamics, self.np_random.random((1, 2), np.float32)
        found = dynamics.step(self._state, dynamics.move(np.array([action])), self._member, draws)
        self._state, self._time = found.state, self._time + 1
        self._outside += int(found.is_outside[0])
        info = {"outside_log": self._outside / self._time}
        info |= {"cost": float(found.cost[0])} if self.about.has_cost else {}
        ends = bool(found.terminated[0]), self._time >= self.about.length
        return dynamics.observe(found.state)[0], float((found.reward - found.fine)[0]), *ends, info
