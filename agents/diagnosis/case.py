"""A run as the rules see it: the level of each column in a stretch of steps, with its noise."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from agents.collect.evidence import EVIDENCE_FILE
from agents.config.limits import by_name, column
from agents.results.runs import Run
from agents.system.storage import State, check_version, read_state

CLEAR = 3.0  # standard errors
_FEWEST_EPISODES, _FEWEST_ROWS, _FEWEST_ITERATIONS = 10, 4, 8
_FIRST = ("episode_return", "episode_length")


class Level(NamedTuple):
    """A mean, and the standard error of it."""

    mean: float
    error: float = 0.0
    step: float = 0.0  # the middle of the stretch

    def is_above(self, other: "Level", errors: float = CLEAR) -> bool:
        rounding = 1e-6 * max(abs(self.mean), abs(other.mean))
        return self.mean - other.mean > errors * math.hypot(self.error, other.error) + rounding


@dataclass(frozen=True, eq=False)
class Case:
    run: Run
    evidence: State = field(default_factory=dict)  # runs of earlier formats have none

    @classmethod
    def of(cls, run: Run) -> Self:
        if not (file := run.folder / EVIDENCE_FILE).exists():
            return cls(run)
        evidence = read_state(file, "Delete it, and the run is judged by its columns alone.")
        check_version(int(evidence.get("format_version", 0)), file)
        return cls(run, evidence)

    @property
    def config(self) -> dict[str, Any]:
        return self.run.config

    @cached_property
    def why_not_judged(self) -> str | None:
        columns = self.run.columns
        episodes, rows = columns["episodes"].max(initial=0), len(self.values("episode_return"))
        iterations = len(columns["step"])
        has_episodes = episodes >= _FEWEST_EPISODES and rows >= _FEWEST_ROWS
        if has_episodes and iterations >= _FEWEST_ITERATIONS:
            return None
        return (
            f"too short to judge: {episodes:.0f} episodes ended, in {rows} of {iterations} "
            f"iterations. It takes {_FEWEST_EPISODES}, in {_FEWEST_ROWS} of {_FEWEST_ITERATIONS}"
        )

    def values(self, name: str) -> np.ndarray:
        return self.run.samples(name)[1]

    def has(self, *names: str) -> bool:
        return all(len(self.values(name)) for name in names)

    def level(self, name: str, start: float, stop: float) -> Level:
        """Over the episodes or iterations between two shares of the run."""
        steps, values, weights = self.run.samples(name)
        rows = self._rows(steps, start, stop)
        means, weights = values[rows], weights[rows]
        mean, count = float(np.average(means, weights=weights)), weights.sum()
        between = float(weights @ np.square(means - mean))
        error = _error(between, len(means), count)
        if name == "episode_return" and len(spread := self.values(f"{name}_std")) == len(values):
            within = _error(between + weights @ np.square(spread[rows]), count, count)
            error = max(error, within) if len(means) > 3 else within
        return Level(mean, error, float(steps[rows].mean()))

    def late(self, name: str) -> Level:
        return self.level(name, 0.9, 1)

    def trend(self, name: str) -> Level:
        """The slope over the logarithm of the step, since most runs gain most at first."""
        steps, values, weights = self.run.samples(name)
        time, values = (x - np.average(x, weights=weights) for x in (np.log(steps), values))
        slope = float(weights @ (time * values) / (spread := weights @ np.square(time)))
        squares = weights @ np.square(values - slope * time)
        return Level(slope, _error(squares, len(steps) - 1, spread))

    def median(self, name: str, start: float, stop: float) -> float:
        steps, values, _ = self.run.samples(name)
        return float(np.median(values[self._rows(steps, start, stop)]))

    def start(self, name: str) -> Level:
        """The first policy's, or else that of the first episodes to end."""
        early, first = self.level(name, 0, 0.02), self.evidence.get("first", ())
        if name not in _FIRST or not len(first):
            return early
        values = first[:, _FIRST.index(name)]
        error = _error(values.var() * len(values), len(values), len(values))
        return Level(float(values.mean()), error if len(values) > 2 else early.error)

    @cached_property
    def stretches(self) -> list[Level]:
        """The return in each tenth of the run, and in those that lie halfway between."""
        return [self.level("episode_return", x / 20, x / 20 + 0.1) for x in range(19)]

    @cached_property
    def limits(self) -> dict[str, float]:
        """The limit at the run's end, by the column of its cost."""
        limits = by_name(self.run.cost_limit(self.run.step))
        known = {column("episode_cost", name): x for name, x in limits.items() if x is not None}
        return {name: limit for name, limit in known.items() if self.has(name)}

    def is_over_a_limit(self, step: float) -> bool:
        """Return that was earned there is not the agent's to keep."""
        steps = self.run.columns["step"]
        share = max(step - steps[0], 0) / (steps[-1] - steps[0])
        width = 0.05 if step else 0.02
        levels = {x: self.level(x, share - width, share + width) for x in self.limits}
        return any(levels[name].mean > limit for name, limit in self.limits.items())

    @cached_property
    def is_one_task(self) -> bool:
        """Under a curriculum, or after a resume on another task, returns do not compare."""
        limits = [
            self.config.get("clip_eplength"),
            *by_name(self.config.get("cost_limit")).values(),
        ]
        is_scheduled = any(isinstance(x, dict) for x in limits)
        of_task = {"environment", "env_kwargs", "env_wrappers", "clip_eplength", "cost_limit"}
        return not (
            is_scheduled or self.config.get("env_schedules") or of_task & {*self.run.earlier}
        )

    def _rows(self, steps: np.ndarray, start: float, stop: float) -> slice:
        """A few at least, so that they show their noise."""
        first, last = self.run.columns["step"][[0, -1]]
        low, high = (first + share * (last - first) for share in (start, stop))
        begin, end = np.searchsorted(steps, low), np.searchsorted(steps, high, "right")
        least = min(max(len(steps) // 6, 2), 4)
        if end - begin >= least:
            return slice(begin, end)
        begin = max(min((begin + end - least) // 2, len(steps) - least), 0)
        return slice(begin, begin + least)


def _error(squares: float, samples: float, count: float) -> float:
    """Of a mean over `count`. Few samples show too little of their spread, as in Student's t."""
    freedom = max(samples - 1, 1)
    return math.sqrt(squares / freedom / count) * (1 + 2 / freedom)
