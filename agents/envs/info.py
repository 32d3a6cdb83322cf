"""The figures that an episode reports in `info`."""

import math
import numbers
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from agents.errors import UsageError

Figures = dict[str, float]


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
    return {name: value for name, value in found.items() if value is not None}


def means(episodes: Iterable[Figures], prefix: str = "") -> Figures:
    """Each figure's mean over the episodes that have it. Their order changes no bit."""
    values = defaultdict(list)
    for figures in episodes:
        for name, value in figures.items():
            values[name].append(value)
    return {prefix + name: math.fsum(of) / len(of) for name, of in sorted(values.items())}


class Tallies:
    """For `info_aggregates`: each row's sums and counts. A step without one adds to neither."""

    def __init__(self, aggregates: Mapping[str, str], count: int) -> None:
        self._aggregates = aggregates
        self.values = np.zeros((count, len(aggregates), 2))

    def add(self, row: int, info: Mapping[str, Any]) -> None:
        for index, name in enumerate(self._aggregates):
            if (value := as_number(info.get(name))) is not None:
                self.values[row, index] += value, 1

    def figures(self, row: int, last_info: Mapping[str, Any]) -> Figures:
        """Those of the row's episode, which has ended."""
        found = {k: x for k, x in numbers_in(last_info).items() if k not in self._aggregates}
        for (name, how), (total, count) in zip(
            self._aggregates.items(), self.values[row].tolist(), strict=True
        ):
            if not math.isnan(total) and (how == "sum" or count):
                found[name] = total if how == "sum" else total / count
        return found
