"""A config as JSON, for config.json: plain values whole, and code by name and fingerprint."""

import dataclasses
import functools
import hashlib
import types
from typing import Any

from agents.config.base import AgentConfig
from agents.config.schedules import LinearSchedule, RolloutInverseTimeDecay, StepLambda

_SCHEDULES = {kind.__name__: kind for kind in (LinearSchedule, RolloutInverseTimeDecay)}


def record(config: AgentConfig) -> dict[str, Any]:
    """Every key's value, as JSON."""
    return {name: record_value(getattr(config, name)) for name in config.rules()}


def record_value(value: Any) -> Any:
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, tuple | list):
        return [record_value(item) for item in value]
    if type(value) in _SCHEDULES.values():
        fields = {name: float(item) for name, item in dataclasses.asdict(value).items()}
        return {"schedule": type(value).__name__, **fields}
    if isinstance(value, StepLambda):
        return record_value(value.f)
    digest = hashlib.sha256(repr(_contents(value)).encode()).hexdigest()
    return {"code": name_of(value), "fingerprint": digest[:12]}


def is_code(recorded: Any) -> bool:
    """Whether the value can only come from the user's own Python."""
    return isinstance(recorded, dict) and "code" in recorded


def restore_value(recorded: Any) -> Any:
    """The inverse of `record_value`, for anything but code."""
    if isinstance(recorded, dict) and recorded.get("schedule") in _SCHEDULES:
        fields = {name: item for name, item in recorded.items() if name != "schedule"}
        return _SCHEDULES[recorded["schedule"]](**fields)
    return recorded


def differs(before: Any, after: Any) -> bool:
    """Whether two recorded values differ. Code that only moved or was renamed does not."""
    if is_code(before) and is_code(after):
        return before["fingerprint"] != after["fingerprint"]
    return before != after


def as_text(recorded: Any) -> str:
    """A recorded value in a few words."""
    return recorded["code"] if is_code(recorded) else str(restore_value(recorded))


def name_of(code: Any) -> str:
    """'module:name' of a function or class, or of an object's class."""
    if isinstance(code, functools.partial):
        return f"{name_of(code.func)}(...)"
    named = code if hasattr(code, "__qualname__") else type(code)
    return f"{named.__module__}:{named.__qualname__}"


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
