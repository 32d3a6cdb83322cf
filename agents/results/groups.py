"""Runs of the same config, and what their seeds say together."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from agents.config.limits import from_columns
from agents.errors import UsageError, suggestion
from agents.results import statistics
from agents.results.naming import named_groups
from agents.results.runs import Run

log = logging.getLogger("agents")


@dataclass(frozen=True, eq=False)
class Group:
    """Runs that differ only in their seed."""

    name: str  # the label, after the environment if the comparison has several
    environment: str
    label: str
    runs: list[Run] = field(repr=False)
    column: str
    minimize: bool = False

    @cached_property
    def scores(self) -> dict[int, float]:
        """Each seed's final value."""
        return self._by_seed(self.column)

    @property
    def mean(self) -> float:
        return float(np.mean(list(self.scores.values())))

    @property
    def iqm(self) -> float:
        """The interquartile mean."""
        return float(statistics.iqm(list(self.scores.values())))

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """The 95% bootstrap interval of `iqm`, or None with fewer than 3 seeds."""
        low, high = statistics.interval(list(self.scores.values()))
        return None if low is None or high is None else (float(low), float(high))

    @property
    def cost_column(self) -> str:
        return "eval_cost" if self.column.startswith("eval_") else "episode_cost"

    @property
    def cost(self) -> Any:
        """The mean final cost, or each one by name. An interquartile mean hides an unsafe seed."""
        means = {}
        for name in self.runs[0].columns:
            if name.partition("/")[0] == self.cost_column and (costs := self._by_seed(name)):
                means[name] = float(np.mean(list(costs.values())))
        return from_columns(self.cost_column, means)

    @property
    def cost_limit(self) -> Any:
        return self.runs[0].cost_limit(max(run.step for run in self.runs))

    def beats(self, other: "Group") -> float:
        """The probability that a seed of this group scores better than a seed of the other."""
        high, low = (other, self) if self.minimize else (self, other)
        return statistics.probability_of_beating(
            list(high.scores.values()), list(low.scores.values())
        )

    def _by_seed(self, column: str) -> dict[int, float]:
        """A seed that was run twice is no new evidence, so it counts once, with its mean."""
        finals = defaultdict(list)
        for run in self.runs:
            if (final := run.final(column)) is not None:
                finals[run.seed].append(final)
        return {seed: float(np.mean(finals[seed])) for seed in sorted(finals)}


def compare(
    runs: Iterable[Run],
    column: str = "episode_return",
    ignore: Collection[str] = (),
    minimize: bool = False,
) -> list[Group]:
    """Group the runs by config, leaving the keys in `ignore` aside. Best first by environment."""
    runs = list(runs)
    keys = {name for run in runs for name in run.config}
    for name in set(ignore) - keys:
        raise UsageError(f"No run has the config key {name!r}.{suggestion(name, keys)}")
    scored = [run for run in runs if run.final(column) is not None]
    if not scored:
        columns = {name for run in runs for name in run.columns}
        hint = " Train for longer." if column in columns else suggestion(column, columns)
        raise UsageError(f"No run has a value of {column!r}.{hint}")
    for run in runs:
        if run.final(column) is None:
            log.warning(f"{run.folder} is left out: it has no {column} by step {run.step:,}.")
    named = list(named_groups(scored, ignore))
    several = len({environment for environment, _, _ in named}) > 1
    groups = [
        Group(f"{environment} " * several + label, environment, label, members, column, minimize)
        for environment, label, members in named
    ]
    sign = 1 if minimize else -1
    return sorted(groups, key=lambda group: (group.environment, sign * group.iqm, group.label))


def by_environment(groups: Iterable[Group]) -> dict[str, list[Group]]:
    """Returns in different environments do not compare."""
    found = defaultdict(list)
    for group in groups:
        found[group.environment].append(group)
    return dict(found)
