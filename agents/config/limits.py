"""A cost, or its limit: one number, or a dict of several by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

MOST_COSTS = 16

Costs = float | dict[str, float]
Names = tuple[str, ...]  # in order; a lone cost has none


def names_of(value: Any) -> Names:
    return tuple(sorted(value)) if isinstance(value, Mapping) else ()


def by_name(value: Any) -> dict[str, Any]:
    """A lone one has the name ''."""
    if isinstance(value, Mapping):
        return {name: value[name] for name in sorted(value)}
    return {} if value is None else {"": value}


def as_array(value: Costs) -> np.ndarray:
    """Of shape `()`, or `[C]` in the order of the names."""
    return np.array(list(by_name(value).values()) if isinstance(value, Mapping) else value, float)


def from_array(values: Any, names: Names) -> Any:
    """The inverse of `as_array`."""
    values = np.asarray(values)
    return dict(zip(names, values.tolist(), strict=True)) if names else values.item()


def column(stem: str, name: str) -> str:
    return f"{stem}/{name}" if name else stem


def to_columns(stem: str, value: Any) -> dict[str, Any]:
    return {column(stem, name): each for name, each in by_name(value).items()}


def from_columns(stem: str, row: Mapping[str, Any]) -> Any:
    """The inverse of `to_columns`. None if a cell is empty."""
    prefix = f"{stem}/"
    named = {name.removeprefix(prefix): row[name] for name in row if name.startswith(prefix)}
    return None if None in named.values() else named or row.get(stem)


def over_limit(cost: Costs | None, limit: Costs) -> list[str]:
    """The names whose limit is not kept. A cost that is not known keeps none."""
    costs = by_name(cost)
    return [x for x, most in by_name(limit).items() if costs.get(x) is None or costs[x] > most]


def in_words(value: Costs, style: str = ".4g") -> str:
    """'3.1', or 'heat 3.1, wear 20'."""
    return ", ".join(f"{name} {each:{style}}".lstrip() for name, each in by_name(value).items())
