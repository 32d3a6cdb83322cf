"""The values of the keys that describe an environment."""

import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agents.config.keys import Kind, function
from agents.config.schedules import value_at
from agents.errors import UsageError, summary

# A callable or its 'module:callable', and its arguments.
Wrapping = tuple[Any, dict[str, Any]]

FITTED = "fitted:"
_PLAIN = (str, int, float, bool, type(None), tuple, list, np.ndarray)


def is_fitted(name: Any) -> bool:
    """Whether it names the folder of a simulator that was fitted to a log."""
    return isinstance(name, str) and name.startswith(FITTED)


def _anchored(name: Any) -> Any:
    """So that a run finds its simulator from any working directory."""
    if not is_fitted(name):
        return name
    return f"{FITTED}{Path(name.removeprefix(FITTED)).expanduser().absolute()}"


def is_object(environment: Any) -> bool:
    """Whether it is an environment that is already built, single or vector."""
    return hasattr(environment, "unwrapped") and not isinstance(environment, type)


def _is_named(value: Any) -> bool:
    return isinstance(value, Mapping) and all(isinstance(name, str) for name in value)


def _is_wrapper(entry: Any) -> bool:
    if isinstance(entry, tuple | list):
        return len(entry) == 2 and _is_named(entry[1]) and _is_wrapper(entry[0])
    return (isinstance(entry, str) and bool(entry)) or callable(entry)


def wrapping(entry: Any) -> Wrapping:
    """Any form of an entry of `env_wrappers` as a pair."""
    wrapper, arguments = entry if isinstance(entry, tuple | list) else (entry, {})
    if isinstance(wrapper, functools.partial) and not wrapper.args:
        return wrapper.func, {**wrapper.keywords, **arguments}
    if isinstance(wrapper, str) and ":" not in wrapper:  # 'package.Wrapper'
        wrapper = ":".join(wrapper.rsplit(".", 1))
    return wrapper, dict(arguments)


def names_code(source: Any) -> bool:
    """Whether a source of actions is a 'module:callable', and not a path or a Minari dataset."""
    is_name = isinstance(source, str) and re.fullmatch(r"(?!minari:|fitted:)[\w.]+:[\w.]+", source)
    return bool(is_name and not Path(source).exists())


def attributes_at(schedules: Mapping[str, Any], step: int, total: int) -> dict[str, Any]:
    """The values of `env_schedules`. Whole numbers stay whole."""
    values = {}
    for name, schedule in schedules.items():
        try:
            value = value_at(schedule, step, total) if callable(schedule) else schedule
            if hasattr(value, "__array__"):
                value = np.asarray(value) if np.ndim(value) else np.asarray(value).item()
            if type(value) not in _PLAIN or (isinstance(value, float) and np.isnan(value)):
                raise ValueError(f"it gave {value!r}")
        except Exception as error:
            raise UsageError(
                f"The schedule for {name} in env_schedules failed at step {step} "
                f"({summary(error)}). It must take the step, and return numbers or text."
            ) from None
        values[name] = value
    return values


environment = Kind(
    "a Gymnasium id, 'module:callable', 'fitted:<folder>', a callable, or an environment: single, "
    "vector or compiled",
    lambda x: isinstance(x, str) or callable(x) or is_object(x) or hasattr(x, "observe"),
    _anchored,
    is_text=True,
)
arguments = Kind("a dict such as {'size': 8}", _is_named, dict)
schedules = Kind("a dict {attribute: schedule}", _is_named, dict)
wrappers = Kind(
    "a list of callables, 'module:callable's, or pairs of one and a dict of its arguments",
    lambda x: _is_wrapper(x) or (isinstance(x, tuple | list) and all(map(_is_wrapper, x))),
    lambda x: (x,) if _is_wrapper(x) else tuple(x),
)
aggregates = Kind(
    "a dict {name: 'sum' or 'mean'}",
    lambda x: _is_named(x) and all(how in ("sum", "mean") for how in x.values()),
    dict,
)
mask_source = Kind(
    "True, False, the name of a key, or a function f(env, observation, info) -> mask",
    lambda x: isinstance(x, bool) or (isinstance(x, str) and bool(x)) or callable(x),
)
demonstrations = Kind(
    "a controller f(observation) -> action or its 'module:callable', a run or model folder, an "
    ".npz file, 'minari:<dataset id>' or 'fitted:<folder>'",
    lambda x: (isinstance(x, str | os.PathLike) and bool(x)) or function("").accepts(x),
    lambda x: x if callable(x) else _anchored(os.fspath(x)),
    is_text=True,
)
