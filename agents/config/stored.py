"""A config as JSON, for config.json: plain values whole, and code by name and fingerprint."""

import contextlib
import dataclasses
import functools
import hashlib
import types
import weakref
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from agents.config.base import AgentConfig
from agents.config.environment import is_object
from agents.config.schedules import LinearSchedule, RolloutInverseTimeDecay, StepLambda, value_at

_SCHEDULES = {kind.__name__: kind for kind in (LinearSchedule, RolloutInverseTimeDecay)}
# Arguments must come back as they were, so inside a dict these types have a tag of their own.
_TAGS: dict[str, Any] = {
    "$tuple": tuple,
    "$dict": dict,
    "$path": Path,
    "$array": lambda content: np.array(content[0], content[1]),
}
_LARGEST_ARRAY = 10_000
_PINNED: dict[int, dict[str, str]] = {}


def record(config: AgentConfig) -> dict[str, Any]:
    """Every key's value, as JSON."""
    return {name: record_value(getattr(config, name)) for name in config.rules()}


def record_value(value: Any) -> Any:
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, tuple | list):
        return [record_value(item) for item in value]
    if isinstance(value, Mapping):
        return record_exactly(dict(value))
    if type(value) in _SCHEDULES.values():
        fields = {
            field.name: float(item)
            for field in dataclasses.fields(value)
            if (item := getattr(value, field.name)) != field.default or field.name == "staircase"
        }
        return {"schedule": type(value).__name__, **fields}
    if isinstance(value, StepLambda):
        return record_value(value.f)
    return _as_code(value)


def record_exactly(value: Any) -> Any:
    """As `record_value`, for a value whose type matters, such as an environment's argument."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in (str, int, float, bool, type(None)):
        return value
    if type(value) in (list, tuple):
        items = list(map(record_exactly, value))
        return items if type(value) is list else {"$tuple": items}
    if type(value) is dict:
        if all(type(name) is str for name in value) and not _is_tagged(value):
            return {name: record_exactly(item) for name, item in value.items()}
        return {"$dict": [list(map(record_exactly, pair)) for pair in value.items()]}
    if isinstance(value, PurePath):
        return {"$path": str(value)}
    if type(value) is np.ndarray and value.dtype.kind in "fiubU" and value.size <= _LARGEST_ARRAY:
        return {"$array": [value.tolist(), value.dtype.str]}
    return record_value(value) if callable(value) else _as_code(value)


def is_code(recorded: Any) -> bool:
    """Whether the value can only come from the user's own Python."""
    return isinstance(recorded, dict) and recorded.keys() == {"code", "fingerprint"}


def holds_code(recorded: Any) -> bool:
    """Whether any part of it is code."""
    inside = recorded.values() if isinstance(recorded, dict) else recorded
    return is_code(recorded) or (isinstance(recorded, dict | list) and any(map(holds_code, inside)))


def restore_value(recorded: Any) -> Any:
    """The inverse of `record_value`, for anything but code."""
    if isinstance(recorded, list):
        return list(map(restore_value, recorded))
    if not isinstance(recorded, dict):
        return recorded
    fields = {name: restore_value(item) for name, item in recorded.items()}
    if is_code(recorded) or not _is_tagged(recorded):
        return fields
    if "schedule" in fields:
        return _SCHEDULES[fields.pop("schedule")](**fields)
    ((tag, content),) = fields.items()
    return _TAGS[tag](content)


def limit_at(recorded: Any, step: int, total: int) -> Any:
    """A recorded `cost_limit` at a step. None stands for one that is the user's own function."""
    if is_code(recorded):
        return None
    limit = restore_value(recorded)
    if isinstance(limit, dict):
        return {name: limit_at(recorded[name], step, total) for name in limit}
    limit = value_at(limit, step, total) if callable(limit) else limit
    return float(limit) if isinstance(limit, int | float) else None


def essence(recorded: Any) -> Any:
    """A recorded value without the names of its code, which change when that is only moved."""
    if isinstance(recorded, list):
        return list(map(essence, recorded))
    if is_code(recorded):
        return {"fingerprint": recorded["fingerprint"]}
    if isinstance(recorded, dict):
        return {name: essence(item) for name, item in recorded.items()}
    return recorded


def differs(before: Any, after: Any) -> bool:
    """Whether two recorded values differ. Code that only moved or was renamed does not."""
    return repr(before) != repr(after) and essence(before) != essence(after)  # NaN equals no NaN


def as_text(recorded: Any) -> str:
    """A recorded value in a few words."""
    if is_code(recorded):
        return recorded["code"]
    if holds_code(recorded) and isinstance(recorded, list):
        return f"[{', '.join(map(as_text, recorded))}]"
    if holds_code(recorded):
        return f"{{{', '.join(f'{name}: {as_text(x)}' for name, x in recorded.items())}}}"
    return str(restore_value(recorded))


def name_of(code: Any) -> str:
    """'module:name' of a function or class, or of an object's class."""
    if isinstance(code, functools.partial):
        return f"{name_of(code.func)}(...)"
    if is_object(code):
        spec_id = getattr(code.unwrapped.spec, "id", None)
        return f"{spec_id or name_of(type(code.unwrapped))} object"
    named = code if hasattr(code, "__qualname__") else type(code)
    return f"{named.__module__}:{named.__qualname__}"


def _is_tagged(fields: dict[str, Any]) -> bool:
    is_schedule = str(fields.get("schedule")) in _SCHEDULES
    return is_schedule or is_code(fields) or (len(fields) == 1 and fields.keys() <= _TAGS.keys())


def pin_fingerprint(code: Any) -> None:
    """Record it from here on as it is now. A controller's attributes change as it is asked."""
    if callable(code) and id(code) not in _PINNED:
        with contextlib.suppress(TypeError):  # it has no attributes, if it takes no weak reference
            weakref.finalize(code, _PINNED.pop, id(code), None)
            _PINNED[id(code)] = _as_code(code)


def _as_code(value: Any) -> dict[str, str]:
    if id(value) in _PINNED:
        return _PINNED[id(value)]
    if is_object(value):  # its attributes change as it is played
        contents: Any = [name_of(value), name_of(type(value))]
    else:
        contents = value.tobytes() if isinstance(value, np.ndarray) else _contents(value)
    digest = hashlib.sha256(repr(contents).encode()).hexdigest()
    return {"code": name_of(value), "fingerprint": digest[:12]}


def _contents(value: Any, depth: int = 6) -> Any:
    """What defines a callable, free of addresses and line numbers."""
    if isinstance(value, str | int | float | bytes | None):
        return value
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if depth == 0 or isinstance(value, type):
        return getattr(value, "__qualname__", None)
    parts: Any = []
    if isinstance(value, tuple):
        parts = value
    elif isinstance(value, types.CodeType):
        parts = [value.co_code, value.co_names, *value.co_consts]
    elif isinstance(value, types.FunctionType):
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        used = [value.__globals__.get(name) for name in value.__code__.co_names]
        constants = [item for item in used if isinstance(item, str | int | float)]
        parts = [value.__code__, value.__defaults__, *closure, *constants]
    elif isinstance(value, functools.partial):
        parts = [value.func, value.args, *sorted(value.keywords.items())]
    elif hasattr(value, "__dict__") and not isinstance(value, types.ModuleType):
        parts = [type(value), *sorted(vars(value).items())]
    return [_contents(part, depth - 1) for part in parts]
