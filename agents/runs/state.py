"""The run's state: each attribute of an agent, as a part of a checkpoint."""

import contextlib
import functools
import inspect
import json
import logging
import os
from collections import deque
from collections.abc import Mapping
from typing import Any

import gymnasium
import keras
import numpy as np
import tensorflow as tf

from agents.compiler.program import Program
from agents.errors import UsageError, diverged
from agents.system.storage import State, Stateful, in_order, numbered

log = logging.getLogger("agents")

_DATA = ".data"  # no attribute has a dot in its name
_GENERATORS = (keras.random.SeedGenerator, tf.random.Generator)
_WEIGHTED = (
    *(keras.Layer, keras.Optimizer, keras.Metric, keras.Variable, tf.Variable, tf.Module),
    *_GENERATORS,
)
_STATELESS = (
    *(type, functools.partial, Program, tf.types.experimental.Callable, keras.Loss),
    *(os.PathLike, logging.Logger, gymnasium.Space),
)

# Subclasses, such as named tuples, would come back as something else. Keras wraps a model's own.
_CONTAINERS = {"list": list, "tuple": tuple, "set": set, "dict": dict}
_WRAPPED = {"Tracked" + name.title(): name for name in _CONTAINERS}
_WRAPPED |= {"ListWrapper": "list", "_DictWrapper": "dict", "_TupleWrapper": "tuple"}


class RunState:
    """Saves weights, plain data, and whatever has `state()` and `restore(state)`.

    Data that is still as it was built is left out, so that a resume takes it from the new config.
    """

    def __init__(self, built: Mapping[str, Any]) -> None:
        self._built = _plain_data(built)
        self.faults = _faults(built, {*self._built, *_parts(built)})
        self._frozen = {name: value for name, value in built.items() if _is_frozen(value)}

    def capture(self, attributes: Mapping[str, Any], step: int) -> State:
        replaced = {
            name: f"A checkpoint cannot hold the agent's {name}, which has been replaced. Keep "
            "what changes as plain data."
            for name, value in attributes.items()
            if _is_frozen(value) and value is not self._frozen.get(name, value) and name[0] != "_"
        }
        data, parts = _plain_data(attributes), _parts(attributes)
        for name, fault in (_faults(attributes, {*data, *parts}) | replaced).items():
            if name not in self.faults:
                self.faults[name] = fault
                log.warning(f"{fault} Until then, a resume is not exact.")
        state = {_DATA: {k: v for k, v in data.items() if not _same(v, self._built.get(k))}}
        for name, part in parts.items():
            state[name] = saved = part.state()
            if isinstance(part, Weights) and not all(np.isfinite(x).all() for x in saved.values()):
                raise diverged(f"A weight of {name}", step)
        return state

    def restore(self, attributes: Mapping[str, Any], state: State) -> dict[str, Any]:
        """Put the state into the parts. Gives the plain data, which is to be set by name."""
        parts = _parts(attributes)
        for name in state.keys() - parts.keys():
            if isinstance(state[name], dict) and name != _DATA:
                log.warning(f"This resume is not exact: `create` makes no {name} to restore into.")
        for name, part in parts.items():
            try:
                part.restore(state.get(name, {}))
            except (KeyError, ValueError) as error:
                raise UsageError(
                    f"The checkpoint's {name} does not fit this config ({error}). Resume with the "
                    "environment, networks and sizes that the run began with."
                ) from None
        return {name: from_state(saved) for name, saved in state.get(_DATA, {}).items()}


def _faults(attributes: Mapping[str, Any], savable: set[str]) -> dict[str, str]:
    """By name, what is wrong with each public attribute that no checkpoint can hold."""
    return {
        name: f"A checkpoint cannot hold the agent's {name} ({type(value).__name__}). Give it "
        f"state() and restore(state), or name it _{name} if learning never changes it."
        for name, value in attributes.items()
        if not (name in savable or name.startswith("_") or _is_stateless(value))
    }


class Weights:
    def __init__(self, holders: list[Any]) -> None:
        self.variables = [variable for holder in holders for variable in _variables(holder)]

    def state(self) -> State:
        return numbered(variable.numpy() for variable in self.variables)

    def restore(self, state: State) -> None:
        for variable, value in zip(self.variables, in_order(state), strict=True):
            if tuple(variable.shape) != value.shape:
                raise ValueError(f"it has shape {value.shape}, not {tuple(variable.shape)}")
            variable.assign(value)


def _variables(holder: Any) -> list[Any]:
    if isinstance(holder, _GENERATORS):
        return [holder.state]
    if isinstance(holder, keras.Layer):
        return holder.weights
    return getattr(holder, "variables", [holder])


def _parts(attributes: Mapping[str, Any]) -> dict[str, Stateful]:
    parts: dict[str, Stateful] = {}
    held: set[int] = set()
    for name in sorted(attributes, key=lambda name: name.startswith("_")):
        value = attributes[name]
        holders = _leaves(value)
        if isinstance(value, Stateful):
            parts[name] = value
        elif holders and all(isinstance(x, _WEIGHTED) for x in holders):
            weights = Weights(holders)
            own = set(map(id, weights.variables))
            if not (name.startswith("_") and own <= held):  # a private view of public weights
                parts[name], held = weights, held | own
    return parts


def _leaves(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple | dict):
        return [value]
    items = value.values() if isinstance(value, dict) else value
    return [leaf for item in items for leaf in _leaves(item)]


def _plain_data(attributes: Mapping[str, Any]) -> dict[str, State]:
    data = {}
    for name, value in attributes.items():
        with contextlib.suppress(NotPlain):
            data[name] = to_state(value)
    return data


def _is_frozen(value: Any) -> bool:
    return getattr(getattr(value, "__dataclass_params__", None), "frozen", False)


def _is_stateless(value: Any) -> bool:
    return _is_frozen(value) or all(
        isinstance(x, _STATELESS) or inspect.isroutine(x) or tf.is_symbolic_tensor(x)
        for x in _leaves(value)
    )


class NotPlain(Exception):
    """The value is, or holds, something that `to_state` does not know."""


def to_state(value: Any) -> State:
    """Numbers, text, arrays and their containers as a checkpoint's arrays."""
    arrays: list[np.ndarray] = []

    def tree(item: Any) -> Any:
        kind = _WRAPPED.get(type(item).__name__, type(item).__name__)
        if item is None or type(item) in (bool, int, float, str):
            return item
        if kind in _CONTAINERS and not hasattr(item, "_fields"):
            return [kind, [tree(x) for x in (item.items() if kind == "dict" else item)]]
        if isinstance(item, deque):
            return ["deque", tree((list(item), item.maxlen))]
        if isinstance(item, np.random.Generator) and type(item.bit_generator) is np.random.PCG64:
            return ["generator", item.bit_generator.state]
        is_array = isinstance(item, np.ndarray | np.generic | tf.Tensor)
        if is_array and not tf.is_symbolic_tensor(item) and np.asarray(item).dtype != "O":
            arrays.append(np.array(item))
            kind = "tensor" if tf.is_tensor(item) else "array" if kind == "ndarray" else "scalar"
            return [kind, len(arrays) - 1]
        raise NotPlain

    return {"tree": json.dumps(tree(value)), "arrays": numbered(arrays)}


def from_state(state: State) -> Any:
    arrays = in_order(state.get("arrays", {}))

    def value(tree: Any) -> Any:
        if not isinstance(tree, list):
            return tree
        kind, content = tree
        if kind in _CONTAINERS:
            return _CONTAINERS[kind](map(value, content))
        if kind == "deque":
            return deque(*value(content))
        if kind == "generator":
            rng = np.random.default_rng()
            rng.bit_generator.state = content
            return rng
        array = arrays[content]
        return tf.constant(array) if kind == "tensor" else array if kind == "array" else array[()]

    return value(json.loads(str(state["tree"])))


def _same(one: State, other: State | None) -> bool:
    if other is None or one["tree"] != other["tree"]:
        return False
    return all(map(np.array_equal, one["arrays"].values(), other["arrays"].values()))
