"""How a config key states its default, its range and its help, and how values are checked."""

import dataclasses
import math
import numbers
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from agents.config.limits import MOST_COSTS
from agents.config.schedules import value_at
from agents.config.secrets import without_secrets
from agents.errors import UsageError, summary

# The most of anything that is counted out, such as epochs, episodes or environments.
MOST = 1_000_000


class Scope(Enum):
    """What a key belongs to. That decides what a resume, a load and a comparison make of it."""

    TASK = "task"  # after a change, scores no longer compare
    MODEL = "model"  # the weights rest on it, so a resume cannot change it
    START = "start"  # it gives the first weights: a resume cannot change it, and no model keeps it
    LEARNING = "learning"
    RUN = "run"  # what a run writes, shows or spends its time on, and not what it learns
    LOCAL = "local"  # as RUN, but it suits one machine or occasion, so no model keeps it


@dataclass(frozen=True)
class Kind:
    """The values that a key takes."""

    text: str
    accepts: Callable[[Any], bool]
    convert: Callable[[Any], Any] = lambda value: value
    is_text: bool = False  # on a command line, 2026 is then a name and not a number


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def number(low: float = -math.inf, high: float = math.inf, *, above: bool = False) -> Kind:
    """A finite number in [low, high], or in (low, high] if `above`."""
    limits = [f"{'>' if above else '>='} {low:g}"] * (low > -math.inf)
    limits += [f"<= {high:g}"] * (high < math.inf)
    return Kind(
        f"a number {' and '.join(limits)}".strip(),
        lambda value: _is_number(value) and low <= value <= high and not (above and value == low),
        float,
    )


def whole(low: int = 0, high: float = math.inf) -> Kind:
    """An integer, which may be written as 1e5."""
    return Kind(
        f"a whole number >= {low}" + f" and <= {high:,}" * (high < math.inf),
        lambda value: _is_number(value) and value == int(value) and low <= value <= high,
        int,
    )


def choice(*options: object) -> Kind:
    return Kind(
        " or ".join(map(repr, options)),
        lambda value: any(type(value) is type(option) and value == option for option in options),
    )


def auto_or(kind: Kind) -> Kind:
    return Kind(
        f"'auto' or {kind.text}",
        lambda value: choice("auto").accepts(value) or kind.accepts(value),
        lambda value: value if isinstance(value, str) else kind.convert(value),
    )


def function(signature: str) -> Kind:
    def accepts(value: Any) -> bool:
        # A Keras model is callable too, but only its class can serve as a builder.
        return isinstance(value, type) or (callable(value) and not hasattr(value, "weights"))

    return Kind(f"a function {signature}", accepts)


flag = Kind("True or False", lambda value: isinstance(value, bool | np.bool_), bool)
positive = number(0, above=True)
path = Kind("a path", lambda value: isinstance(value, str | os.PathLike), os.fspath, True)
widths = Kind(
    "layer widths such as (64, 64)",
    lambda value: isinstance(value, tuple | list) and all(map(whole(1).accepts, value)),
    lambda value: tuple(map(int, value)),
)


@dataclass(frozen=True)
class Rule:
    """Everything about a key but its name and default."""

    kind: Kind
    help: str
    scope: Scope = Scope.LEARNING
    optional: bool = False
    scheduled: bool = False
    named: bool = False  # it also takes a dict with one value for each cost

    @property
    def text(self) -> str:
        text = self.kind.text + ", or a schedule" * self.scheduled + ", or None" * self.optional
        return text + ", or a dict of those by name" * self.named

    def check(self, name: str, value: Any) -> Any:
        """The value in its proper type."""
        if value is None and self.optional:
            return None
        if self.named and isinstance(value, Mapping):
            if not (0 < len(value) <= MOST_COSTS and all(x and type(x) is str for x in value)):
                raise UsageError(f"{name} must have 1 to {MOST_COSTS} names, not {list(value)}.")
            each = dataclasses.replace(self, named=False)
            return {x: each.check(f"{name}[{x!r}]", value[x]) for x in sorted(value)}
        if self.scheduled and callable(value):
            self.at(name, value, 0, 1)
            return value
        if not self.kind.accepts(value):
            raise UsageError(f"{name} must be {self.text}, not {without_secrets(value)!r}.")
        return self.kind.convert(value)

    def at(self, name: str, value: Any, step: int, total: int) -> Any:
        """The value of a number or a schedule, at a step of a run of `total` steps."""
        if self.named and isinstance(value, Mapping):
            return {x: self.at(f"{name}[{x!r}]", each, step, total) for x, each in value.items()}
        if not callable(value):
            return value
        try:
            result = float(value_at(value, step, total))
        except Exception as error:
            raise UsageError(
                f"The schedule for {name} failed at step {step} ({summary(error)}). "
                "It must take the environment step and return a number."
            ) from None
        if self.kind.convert is int and math.isfinite(result):
            result = round(result)
        if not self.kind.accepts(result):
            raise UsageError(
                f"The schedule for {name} gave {result} at step {step}. "
                f"It must give {self.kind.text} at every step."
            )
        return result


COST_LIMIT = Rule(
    number(0), "The limit d on mean episode cost.", Scope.TASK, scheduled=True, named=True
)


def key(
    default: Any,
    kind: Kind,
    help: str,
    scope: Scope = Scope.LEARNING,
    *,
    optional: bool = False,
    scheduled: bool = False,
) -> Any:
    """Declare a config key. A default of None makes it optional."""
    rule = Rule(kind, help, scope, optional or default is None, scheduled)
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata={"rule": rule})
    return dataclasses.field(default=default, metadata={"rule": rule})


def with_default(config: Any, name: str, default: Any) -> Any:
    """Redeclare an inherited key with another default."""
    return dataclasses.field(default=default, metadata=config.__dataclass_fields__[name].metadata)
