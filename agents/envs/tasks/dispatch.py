"""One machine, and a queue of jobs with due dates that grows while it works."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

DURATIONS, WEIGHTS, SLACKS = (1.0, 10.0), (1.0, 5.0), (0.0, 40.0)
_FIRST_JOBS = 6


class DispatchEnv(gymnasium.Env[Any, Any]):
    """An action picks the job to do next. Each job costs its weight for each unit that it is late.

    A row is a job's duration, the time until it is due, and its weight. An arrival that finds
    `most` jobs waiting is turned away. `load` is the work that arrives in a unit of time.
    """

    def __init__(self, most: int = 16, jobs: int = 40, load: float = 1.0) -> None:
        self.observation_space = spaces.Dict(
            {
                "jobs": spaces.Box(-np.inf, np.inf, (most, 3), np.float32),
                "present": spaces.MultiBinary(most),
                "to_come": spaces.Box(0, np.inf, (1,), np.float32),
            }
        )
        self.action_space = spaces.Discrete(most)
        self._most, self._count, self._load = most, jobs, load

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        rng, count = self.np_random, self._count
        gaps = rng.exponential(np.mean(DURATIONS) / self._load, count)
        gaps[:_FIRST_JOBS] = 0
        duration, slack, weight = (rng.uniform(*x, count) for x in (DURATIONS, SLACKS, WEIGHTS))
        self._arrivals = gaps.cumsum()
        self._jobs = np.column_stack([duration, self._arrivals + duration + slack, weight])
        self._time, self._arrived, self._queue = 0.0, 0, list[int]()
        self._admit()
        return self._observation(), {}

    def step(self, action: Any) -> Any:
        before, job = self._time, self._queue.pop(action)
        self._time += self._jobs[job, 0]
        self._admit()
        # Lateness is charged as it builds up, for the job in hand and for all that wait.
        _, due, weight = self._jobs[[job, *self._queue]].T
        cost = weight @ np.maximum(self._time - np.maximum(due, before), 0)
        if not self._queue and self._arrived < self._count:
            self._time = self._arrivals[self._arrived]
            self._admit()
        return self._observation(), -float(cost), not self._queue, False, {}

    def _admit(self) -> None:
        while self._arrived < self._count and self._arrivals[self._arrived] <= self._time:
            if len(self._queue) < self._most:
                self._queue.append(self._arrived)
            self._arrived += 1

    def _observation(self) -> dict[str, np.ndarray]:
        jobs, waiting = np.zeros((self._most, 3), np.float32), len(self._queue)
        jobs[:waiting] = self._jobs[self._queue] - (0, self._time, 0)
        return {
            "jobs": jobs,
            "present": (np.arange(self._most) < waiting).astype(np.int8),
            "to_come": np.array([self._count - self._arrived], np.float32),
        }


def shortest_first(observation: Any) -> int:
    """By duration over weight."""
    duration, _, weight = _waiting(observation)
    return _row(observation, weight / duration)


def earliest_due(observation: Any) -> int:
    return _row(observation, -_waiting(observation)[1])


def apparent_tardiness(observation: Any, look_ahead: float = 1.5) -> int:
    """The rule of Vepsäläinen and Morton (1987), which is the best of the three here."""
    duration, due, weight = _waiting(observation)
    slack = np.maximum(due - duration, 0) / (look_ahead * duration.mean())
    return _row(observation, np.log(weight / duration) - slack)


def _waiting(observation: Any) -> np.ndarray:
    return observation["jobs"][observation["present"] > 0].T


def _row(observation: Any, priorities: np.ndarray) -> int:
    return int(np.flatnonzero(observation["present"])[priorities.argmax()])
