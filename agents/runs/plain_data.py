"""Numbers, text, arrays and their containers as a checkpoint's arrays, and back."""

import json
from collections import deque
from typing import Any

import numpy as np
import tensorflow as tf

from agents.system.storage import State, in_order, numbered

# Subclasses, such as named tuples, would come back as something else. Keras wraps a model's own.
_CONTAINERS = {"list": list, "tuple": tuple, "set": set, "dict": dict}
_WRAPPED = {"Tracked" + name.title(): name for name in _CONTAINERS}
_WRAPPED |= {"ListWrapper": "list", "_DictWrapper": "dict", "_TupleWrapper": "tuple"}


class NotPlain(Exception):
    """The value is, or holds, something else."""


def to_state(value: Any) -> State:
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


def same(one: State, other: State | None) -> bool:
    if other is None or one["tree"] != other["tree"]:
        return False
    return all(map(np.array_equal, one["arrays"].values(), other["arrays"].values()))
