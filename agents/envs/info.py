"""The figures that an episode reports in `info`."""

import math
import numbers
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium
import numpy as np

from agents.errors import UsageError

Figures = dict[str, float]

# Kept apart from the step's own entries, since "cost" may be among them.
_AGGREGATES = "_aggregates"


def as_number(value: Any) -> float | None:
    """None for anything but one finite number or truth value."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    is_number = isinstance(value, numbers.Real | np.bool_) and math.isfinite(value)
    return float(value) if is_number else None


def finite_number(name: str, value: Any) -> float:
    try:
        number = value if isinstance(value, float) else float(np.asarray(value).item())
    except (TypeError, ValueError):
        raise UsageError(f"The {name} is {value!r}. It must be a single number.") from None
    if not math.isfinite(number):
        raise UsageError(f"The {name} is {number}. It must be finite, not NaN or infinite.")
    return number


def numbers_in(info: Mapping[str, Any]) -> Figures:
    """The figures of an episode, from its last `info`."""
    found = {str(name): as_number(value) for name, value in info.items()}
    found |= info.get(_AGGREGATES, {})
    return {name: value for name, value in found.items() if value is not None}


def means(episodes: Iterable[Figures], prefix: str = "") -> Figures:
    """Each figure's mean over the episodes that have it. Their order changes no bit."""
    values = defaultdict(list)
    for figures in episodes:
        for name, value in figures.items():
            values[name].append(value)
    return {prefix + name: math.fsum(of) / len(of) for name, of in sorted(values.items())}


class Tally:
    """One episode's sums and means. A step without the entry adds to neither."""

    def __init__(self, aggregates: Mapping[str, str]) -> None:
        self._aggregates = aggregates
        self._sums, self._counts = dict.fromkeys(aggregates, 0.0), dict.fromkeys(aggregates, 0)

    def add(self, info: Mapping[str, Any]) -> dict[str, Any]:
        """Take in a step's `info`, and give it with the figures so far."""
        figures: dict[str, float | None] = {}
        for name, how in self._aggregates.items():
            if (value := as_number(info.get(name))) is not None:
                self._sums[name] += value
                self._counts[name] += 1
            count = 1 if how == "sum" else self._counts[name]
            figures[name] = self._sums[name] / count if count else None
        return {**info, _AGGREGATES: figures}


class Tallied(gymnasium.Wrapper[Any, Any, Any, Any]):
    """For `info_aggregates`."""

    def __init__(self, env: gymnasium.Env[Any, Any], aggregates: Mapping[str, str]) -> None:
        super().__init__(env)
        self._aggregates = aggregates

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._tally = Tally(self._aggregates)
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        *outcome, info = self.env.step(action)
        return *outcome, self._tally.add(info)
