"""Many small arrays as a few tensors, since each one that enters or leaves a graph costs 40 µs."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

# Joining larger arrays would cost more than it saves.
_LARGEST_JOINED = 16_384


class Packing:
    """Joins the small members of a list by dtype, in NumPy or in a graph, and splits them again."""

    def __init__(self, like: Sequence[Any]) -> None:
        groups: dict[Any, list[int]] = {}
        for index, item in enumerate(like):
            is_small = None not in tuple(item.shape) and math.prod(item.shape) <= _LARGEST_JOINED
            groups.setdefault(item.dtype.name if is_small else index, []).append(index)
        self._groups = list(groups.values())
        self._shapes = [tuple(item.shape) for item in like]
        self._sizes = [0 if None in shape else math.prod(shape) for shape in self._shapes]

    def join(self, items: Sequence[Any]) -> list[Any]:
        packs = []
        for group in self._groups:
            members = [items[index] for index in group]
            if len(members) == 1:
                packs.append(members[0])
            elif isinstance(members[0], np.ndarray):
                packs.append(np.concatenate(members, axis=None))
            else:
                packs.append(tf.concat([_shaped(x, (math.prod(x.shape),)) for x in members], 0))
        return packs

    def places(self) -> list[tuple[int, int]]:
        """For each item, the number of its pack and where it starts in there."""
        places: dict[int, tuple[int, int]] = {}
        for pack, group in enumerate(self._groups):
            sizes = (math.prod(self._shapes[index]) for index in group)
            starts = itertools.accumulate(sizes, initial=0)
            places |= {index: (pack, next(starts)) for index in group}
        return [places[index] for index in sorted(places)]

    def split(self, packs: Sequence[Any]) -> list[Any]:
        items: list[Any] = [None] * len(self._shapes)
        for pack, group in zip(packs, self._groups, strict=True):
            if len(group) == 1:
                items[group[0]] = pack
                continue
            if isinstance(pack, np.ndarray):
                end = 0
                for index in group:
                    start, end = end, end + self._sizes[index]
                    items[index] = pack[start:end].reshape(self._shapes[index])
                continue
            pieces = tf.split(pack, [self._sizes[index] for index in group])
            for index, piece in zip(group, pieces, strict=True):
                items[index] = _shaped(piece, self._shapes[index])
        return items


def _shaped(tensor: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    """Each operation takes a millisecond to trace."""
    return tensor if tensor.shape == shape else tf.reshape(tensor, shape)


def nesting(structure: Any) -> Callable[[Sequence[Any]], Any]:
    """`tf.nest.pack_sequence_as` for one structure, in a tenth of the time."""

    def builder(node: Any) -> Callable[[Sequence[Any]], Any]:
        if isinstance(node, int):
            return operator.itemgetter(node)
        if type(node) is dict:
            by_name = [(name, builder(child)) for name, child in node.items()]
            return lambda flat: {name: build(flat) for name, build in by_name}
        if type(node) in (tuple, list) or hasattr(node, "_make"):
            make, each = getattr(node, "_make", type(node)), list(map(builder, node))
            return lambda flat: make([build(flat) for build in each])
        return lambda flat: tf.nest.map_structure(flat.__getitem__, node)

    return builder(tf.nest.pack_sequence_as(structure, [*range(len(tf.nest.flatten(structure)))]))
