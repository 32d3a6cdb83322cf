"""A config as JSON: plain values whole, code by name and fingerprint, and secrets not at all."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from agents.config.base import AgentConfig
from agents.config.fingerprints import fingerprint, is_same_code, name_of
from agents.config.schedules import LinearSchedule, RolloutInverseTimeDecay, StepLambda, value_at
from agents.config.secrets import without_secrets

_SCHEDULES = {kind.__name__: kind for kind in (LinearSchedule, RolloutInverseTimeDecay)}
# Arguments must come back as they were, so inside a dict these types have a tag of their own.
_TAGS: dict[str, Any] = {
    "$tuple": tuple,
    "$dict": dict,
    "$path": Path,
    "$array": lambda content: np.array(content[0], content[1]),
}
_LARGEST_ARRAY = 10_000


class _Code(dict[str, str]):
    """The record of code, which `restore_value` cannot turn into code again."""


def record(config: AgentConfig) -> dict[str, Any]:
    """Every key's value, as JSON."""
    return record_keys({name: getattr(config, name) for name in config.rules()})


def record_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    """A user's keys, as JSON. A name such as 'env_kwargs.password' marks a secret too."""
    return {name: record_value(value) for name, value in without_secrets(dict(keys)).items()}


def source_record(name: str, cfg: Mapping[str, Any]) -> dict[str, Any]:
    """Where a config came from and what it said there, so that later edits can be told."""
    return {"name": name, "keys": record_keys(cfg)}


def record_value(value: Any) -> Any:
    value = without_secrets(value)
    if isinstance(value, str | int | float | None | _Code):
        return value
    if isinstance(value, tuple | list):
        return list(map(record_value, value))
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
    value = without_secrets(value)
    if type(value) in (str, int, float, bool, type(None), _Code):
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
    return is_code(recorded) or (
        isinstance(recorded, dict | list | tuple) and any(map(holds_code, inside))
    )


def restore_keys(recorded: Mapping[str, Any]) -> dict[str, Any]:
    return {name: restore_value(value) for name, value in recorded.items()}


def restore_value(recorded: Any) -> Any:
    """The inverse of `record_value`, for anything but code and secrets."""
    if isinstance(recorded, list):
        return list(map(restore_value, recorded))
    if not isinstance(recorded, dict):
        return recorded
    if is_code(recorded):
        return _Code(recorded)
    fields = restore_keys(recorded)
    if not _is_tagged(recorded):
        return fields
    if "schedule" in fields:
        return _SCHEDULES[fields.pop("schedule")](**fields)
    ((tag, content),) = fields.items()
    return _TAGS[tag](content)


def run_length(recorded: Mapping[str, Any]) -> int:
    """As `AgentConfig.run_length`, of recorded keys."""
    return max(recorded.get("total_steps", 1_000_000), recorded.get("planned_steps") or 0)


def limit_at(recorded: Any, step: int, total: int) -> Any:
    """A recorded `cost_limit` at a step. None stands for one that is the user's own function."""
    if is_code(recorded):
        return None
    limit = restore_value(recorded)
    if isinstance(limit, dict):
        return {name: limit_at(recorded[name], step, total) for name in limit}
    limit = value_at(limit, step, total) if callable(limit) else limit
    return float(limit) if isinstance(limit, int | float) else None


def without(field: str, recorded: Any) -> Any:
    """A recorded value in whose code that field is empty: 'code', the name, or 'fingerprint'."""
    if isinstance(recorded, list):
        return [without(field, item) for item in recorded]
    if is_code(recorded):
        return recorded | {field: ""}
    if isinstance(recorded, dict):
        return {name: without(field, item) for name, item in recorded.items()}
    return recorded


def differs(before: Any, after: Any) -> bool:
    """Whether two recorded values differ. Code that only moved or was renamed does not."""
    if is_code(before) and is_code(after):
        return not is_same_code(before, after)
    if isinstance(before, dict) and isinstance(after, dict):
        return before.keys() != after.keys() or any(differs(before[k], after[k]) for k in before)
    if isinstance(before, list) and isinstance(after, list):
        return len(before) != len(after) or any(map(differs, before, after))
    return bool(before != after) and repr(before) != repr(after)  # NaN equals no NaN


def as_text(recorded: Any) -> str:
    """A recorded value in a few words."""
    if is_code(recorded):
        return recorded["code"]
    if holds_code(recorded) and isinstance(recorded, list):
        return f"[{', '.join(map(as_text, recorded))}]"
    if holds_code(recorded):
        return f"{{{', '.join(f'{name}: {as_text(x)}' for name, x in recorded.items())}}}"
    return str(restore_value(recorded))


def _is_tagged(fields: dict[str, Any]) -> bool:
    is_schedule = str(fields.get("schedule")) in _SCHEDULES
    return is_schedule or is_code(fields) or (len(fields) == 1 and fields.keys() <= _TAGS.keys())


def _as_code(value: Any) -> dict[str, str]:
    return {"code": name_of(value), "fingerprint": fingerprint(value)}
