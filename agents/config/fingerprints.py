"""What stands for code in a stored config: its name, and a digest of what defines it."""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import inspect
import sys
import sysconfig
import types
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from agents.config.environment import is_object
from agents.config.secrets import HIDDEN, is_secret, without_secrets

_DATA = (list, tuple, deque, Mapping, set, frozenset, range, np.ndarray, np.generic, PurePath)
_OURS = str(PurePath(__file__).parents[1])
_LIBRARIES = (_OURS, *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
_HAD_SECRET = "*"
# By id: the code, its fingerprint before training changed it, and the one that training left.
_PINNED: dict[int, tuple[weakref.ref[Any], str, str]] = {}


def name_of(code: Any) -> str:
    """'module:name' of a function or class, or of an object's class."""
    if isinstance(code, functools.partial):
        return f"{name_of(code.func)}(...)"
    if is_object(code):
        spec_id = getattr(code.unwrapped.spec, "id", None)
        return f"{spec_id or name_of(type(code.unwrapped))} object"
    named = code if hasattr(code, "__qualname__") else type(code)
    return f"{named.__module__}:{named.__qualname__}"


def fingerprint(code: Any) -> str:
    return _PINNED[id(code)][1] if id(code) in _PINNED else _present(code)


def is_same_code(one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    """Of two records. Before format 4, a fingerprint ended at the dot and covered secrets too."""
    short, long = sorted((one["fingerprint"], other["fingerprint"]), key=len)
    if "." not in short and (not short or long.endswith(_HAD_SECRET)):
        return one["code"] == other["code"]
    return short in (long, long.partition(".")[0])


def pin(value: Any) -> None:
    """Fix the fingerprints in a new config. Counters, caches and logs change as code is called."""
    if type(value) in (dict, list, tuple):
        for item in value.values() if isinstance(value, dict) else value:
            pin(item)
    elif hasattr(value, "__weakref__") or callable(value):
        now, key = _present(value), id(value)
        _, first, left = _PINNED.get(key, (None, now, now))
        with contextlib.suppress(TypeError):  # it takes no weak reference
            reference = weakref.ref(value, lambda _: _PINNED.pop(key, None))
            _PINNED[key] = (reference, first if now == left else now, now)


def note_training() -> None:
    """What has changed since `pin` was training's doing, so the next seed's code is the same."""
    for key, (reference, first, _) in list(_PINNED.items()):
        if (code := reference()) is not None:
            _PINNED[key] = (reference, first, _present(code))


def _present(value: Any) -> str:
    """A digest of the outline, and after a dot one of the whole, if the outline leaves out data."""
    if is_object(value):  # its attributes change as it is played
        outline: Any = [name_of(value), name_of(type(value))]
        arguments = getattr(value.unwrapped.spec, "kwargs", None)
        whole = _contents(arguments, 40, {}) if arguments else outline
    elif isinstance(value, np.ndarray):
        outline = whole = value.tobytes()
    else:
        outline, whole = _contents(value, 6, None), _contents(value, 40, {})
    first, second = (hashlib.sha256(repr(x).encode()).hexdigest()[:12] for x in (outline, whole))
    if HIDDEN in repr(whole):
        return f"{first}.{second}{_HAD_SECRET}"
    return first if first == second else f"{first}.{second}"


def _contents(value: Any, depth: int, seen: dict[int, Any] | None) -> Any:
    """What defines a value, free of addresses and line numbers. Without `seen`, its outline."""
    if isinstance(value, str | int | float | bytes | None):
        return without_secrets(value)
    if isinstance(value, frozenset):
        return sorted(repr(without_secrets(item)) for item in value)
    if depth == 0 or isinstance(value, type):
        return getattr(value, "__qualname__", None)
    parts: Iterable[Any] = ()
    if isinstance(value, tuple):
        names = getattr(value, "_fields", None)
        parts = _values(zip(names, value, strict=True)) if names else without_secrets(value, 1)
    elif isinstance(value, types.CodeType):
        secrets = _secret_operands(value)
        constants = (HIDDEN if x in secrets else x for x in value.co_consts)
        parts = [value.co_code, value.co_names, *constants]
    elif seen is not None and id(value) in seen:
        return "again"
    elif seen is not None and isinstance(seen.setdefault(id(value), value), _DATA):
        return _data(value, depth, seen)
    elif isinstance(value, types.FunctionType):
        parts = _of_function(value, is_whole=seen is not None)
    elif isinstance(value, functools.partial):
        parts = [value.func, _positional(value.func, value.args), *_pairs(value.keywords)]
    elif seen is not None and isinstance(value, types.MethodType):
        parts = [value.__func__, value.__self__]
    elif seen is not None and dataclasses.is_dataclass(value) and not hasattr(value, "__dict__"):
        parts = _pairs({x.name: getattr(value, x.name, None) for x in dataclasses.fields(value)})
    elif hasattr(value, "__dict__") and not isinstance(value, types.ModuleType):
        parts = [type(value), *_pairs(vars(value))]
        if seen is not None and not _is_users(value):  # a library's insides hold ids and caches
            return [
                _contents(x, depth - 1, seen) if _is_public_data(x) else _contents(x, 5, None)
                for x in parts
            ]
    return [_contents(part, depth - 1, seen) for part in parts]


def _data(value: Any, depth: int, seen: dict[int, Any]) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind not in "OU":
            return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        value = [value.tolist()]
    if isinstance(value, PurePath | range):
        return without_secrets(str(value))
    # One level at a time, since data may refer to itself.
    is_mapping = isinstance(value, Mapping)
    items = without_secrets(dict(value) if is_mapping else list(value), 1)
    found = [repr(_contents(x, depth - 1, seen)) for x in (items.items() if is_mapping else items)]
    return ["data", *(sorted(found) if isinstance(value, Mapping | set) else found)]


def _of_function(function: types.FunctionType, is_whole: bool) -> list[Any]:
    code, defaults, known = function.__code__, function.__defaults__, function.__globals__
    codes = list(_codes(code))
    secrets = {name for each in codes for name in _secret_operands(each)}
    named = []
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is assigned later, as the agent itself may be
            named.append((name, cell.cell_contents))
    plain = [x for x in code.co_names if isinstance(known.get(x), str | int | float)]
    named += [(name, known[name]) for name in plain]
    if is_whole:
        used = sorted({name for each in codes for name in each.co_names} - set(plain))
        named += [(name, known[name]) for name in used if _is_setting(known.get(name), known)]
        named += sorted((function.__kwdefaults__ or {}).items())
    if defaults:
        names = code.co_varnames[: code.co_argcount][-len(defaults) :]
        defaults = _values(zip(names, defaults, strict=False), secrets)
    return [code, defaults, *_values(named, secrets)]


def _is_setting(value: Any, module: dict[str, Any]) -> bool:
    """Whether a global is part of what a function of that module does."""
    if isinstance(value, types.FunctionType):
        return value.__globals__ is module
    return isinstance(value, (str, int, float, functools.partial, *_DATA)) or (
        not isinstance(value, type | None) and _is_users(value)
    )


def _is_users(value: Any) -> bool:
    """Whether an object's attributes are all the user's own."""
    if dataclasses.is_dataclass(value) or isinstance(value, types.SimpleNamespace):
        return True
    modules = {kind.__module__ for kind in type(value).__mro__} - {"builtins", "abc", "typing"}
    files = [getattr(sys.modules.get(name), "__file__", None) or "" for name in modules]
    return bool(files) and not any(file.startswith(_LIBRARIES) for file in files)


def _is_public_data(pair: Any) -> bool:
    return isinstance(pair, tuple) and pair[0][0] != "_" and isinstance(pair[1], _DATA)


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _values(named: Iterable[tuple[str, Any]], secrets: Any = ()) -> tuple[Any, ...]:
    return tuple(HIDDEN if name in secrets or is_secret(name, x) else x for name, x in named)


def _pairs(named: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return sorted(zip(named, _values(named.items()), strict=True))


def _positional(function: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    names: list[str] = []
    with contextlib.suppress(ValueError):  # a builtin may have no signature
        names = list(inspect.signature(function).parameters) if arguments else []
    return _values(zip([*names, *[""] * len(arguments)], arguments, strict=False))


def _secret_operands(code: types.CodeType) -> set[Any]:
    """The constants and variables that code puts under a secret's name, as in `f(token=x)`."""
    steps, found = list(dis.get_instructions(code)), set[Any]()
    operands = [code.co_consts[x.arg or 0] if x.opcode in dis.hasconst else x.argval for x in steps]
    for end, (step, operand) in enumerate(zip(steps, operands, strict=True)):
        # Keywords, a dict's keys and a variable's name all come just after their values.
        is_dict = step.opname == "BUILD_MAP"
        names: Any = [operand] if step.opname.startswith("STORE_") else operand
        names = [None] * 2 * operand if is_dict else names
        if not (is_dict and operand) and not (
            isinstance(names, tuple | list) and any(is_secret(name, "?") for name in names)
        ):
            continue
        later: list[Any] = []
        for name in reversed(names):
            height, loaded = 0, []
            while height < 1 and end > 0:
                end -= 1
                height += dis.stack_effect(steps[end].opcode, steps[end].arg, jump=False)
                loaded += [operands[end]] if steps[end].opname.startswith("LOAD_") else []
            if is_dict and loaded and is_secret(loaded[-1], "?"):
                found.update(later)
            found.update(loaded if is_secret(name, "?") else ())
            later = loaded
    return {x for x in found if isinstance(x, str | bytes) or (type(x) is int and x > 999)}
