"""Observations that hold sets: items in no order, whose number changes.

A set's *padded form* is rows `[most, features]`, and a marker `[most]` of those that are real. That
of a `Sequence` is a Dict of `items` and `present`. As a part it is `[most, features + 1]`: a real
row ends in 1, and any other is all zero.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from agents.errors import UsageError, suggestion
from agents.spaces.masks import KEY as MASK
from agents.spaces.nested import Path, brief, label, value_at, without_keys

ITEMS, PRESENT = "items", "present"


@dataclass(frozen=True)
class ItemSet:
    """Where one set lies in the padded form of an observation."""

    items: Path
    marker: Path | None  # None if all rows are real
    is_sequence: bool = False

    @property
    def path(self) -> Path:
        """In the environment's own observation."""
        return self.items[:-1] if self.is_sequence else self.items

    @property
    def name(self) -> str:
        return "_".join(map(str, self.path)) or "observation"

    def part(self, items: np.ndarray, marker: np.ndarray | None, dtype: Any) -> np.ndarray:
        part = np.ones((*items.shape[:-1], items.shape[-1] + 1), dtype)
        part[..., :-1] = items
        if marker is not None:
            is_padding = marker == 0
            if np.count_nonzero(is_padding) + np.count_nonzero(marker == 1) < marker.size:
                raise UsageError(
                    f"The {label('observation', self.marker or ())} is {brief(marker)}. It says "
                    f"which rows of {self.name!r} are real, and must hold only 0 and 1."
                )
            part[is_padding] = 0
        if np.count_nonzero(np.isfinite(part)) < part.size:
            row = np.argwhere(~np.isfinite(part))[0, -2]
            raise UsageError(
                f"Item {row} of the {label('observation', self.path)} holds a NaN or an infinite "
                "value. Only a row that is marked as padding may."
            )
        return part


@dataclass(frozen=True)
class Sets:
    """What is known of an observation's sets, at any number of rows."""

    each: tuple[ItemSet, ...] = ()
    chosen: int | None = None  # the set from which an action picks
    unread: tuple[str, ...] = ()  # a mask has a place for each row, and so is no feature
    has_any_rows: bool = True  # or else the user's own layers fix their number

    def __bool__(self) -> bool:
        return bool(self.each)

    @classmethod
    def declared(cls, space: Any, keys: Mapping[str, Any]) -> tuple[Any, Self]:
        """The padded form of a space, and its sets, by config keys."""
        most, listed = keys.get("max_items"), [path for path, _ in sequences(space)]
        each = [_padded_set(space, *entry) for entry in keys.get("sets", {}).items()]
        each = [x for x in each if x.items not in listed]
        each += [ItemSet((*path, ITEMS), (*path, PRESENT), True) for path in listed]
        rows = {x.path: _most_items(most, x.name) for x in each if x.is_sequence}
        named = {x.name for x in each if x.is_sequence}
        for name in set(most) - named if isinstance(most, dict) else [most] * (not rows):
            if name:
                raise UsageError(f"max_items is for a Sequence, and {name!r} fits none in {space}.")
        names, chosen, unread = [x.name for x in each], keys.get("choose_from"), tuple[str, ...]()
        if chosen is not None and chosen not in names:
            hint = (
                suggestion(chosen, names) or f" Name it in sets, as in {{{chosen!r}: 'present'}}."
            )
            raise UsageError(f"choose_from names {chosen!r}, which is no set.{hint}")
        if chosen is not None and isinstance(space, spaces.Dict):
            masks = {MASK, keys.get("mask_key")} - {x.marker[0] for x in each if x.marker}
            unread = tuple(name for name in space.spaces if name in masks)
        index = None if chosen is None else names.index(chosen)
        sets = cls(tuple(each), index, unread, not keys.get("fixes_rows"))
        return without_keys(padded_space(space, rows.__getitem__), unread), sets

    def check_choice(self, space: Any, actions: Any) -> None:
        if self.chosen is None:
            return
        rows, name = self.rows_in(space)[self.chosen], self.each[self.chosen].name
        if not isinstance(actions, spaces.Discrete) or actions.n < rows:
            raise UsageError(
                f"choose_from picks one of the {rows} rows of {name!r}, which takes "
                f"Discrete({rows}) or more. The action space is {actions}."
            )

    def rows_in(self, space: Any) -> tuple[int, ...]:
        """Of a space in padded form."""
        return tuple(int(value_at(space, x.items).shape[0]) for x in self.each)

    def rows_needed(self, observation: Any, space: Any, batch: bool) -> tuple[int, ...]:
        """To hold an observation, or a batch. What is not well formed is refused on reading."""
        needed = []
        for of, usual in zip(self.each, self.rows_in(space), strict=True):
            try:
                value = value_at(observation, of.path)
                if of.is_sequence and not isinstance(value, Mapping):
                    needed.append(max(usual, *map(len, value if batch else [value])))
                else:
                    shape = np.shape(value_at(observation, of.items))
                    needed.append(shape[-2] if len(shape) == 2 + batch else usual)
            except (LookupError, TypeError, ValueError):
                needed.append(usual)
        return tuple(needed)

    def resized(self, space: Any, rows: Sequence[int]) -> Any:
        """A space in padded form, with these numbers of rows."""
        for of, count, before in zip(self.each, rows, self.rows_in(space), strict=True):
            if count != before:
                box = value_at(space, of.items)
                space = replaced(space, of.items, _rows_of(box.shape[1], count, box.dtype))
                if of.marker:
                    space = replaced(space, of.marker, spaces.Box(0, 1, (count,), np.int8))
        return space

    def padded(self, observation: Any, space: Any, batch: tuple[int, ...] = ()) -> Any:
        """An observation, or a batch, in the padded form that the space has."""
        for of in (x for x in self.each if x.is_sequence):
            try:
                value = value_at(observation, of.path)
            except (LookupError, TypeError):
                continue  # reading it says so
            if not isinstance(value, Mapping):
                box = value_at(space, of.items)
                each = [
                    as_rows(x, of.path, *box.shape[::-1]) for x in (value if batch else [value])
                ]
                joined = {k: np.array([x[k] for x in each]) for k in each[0]} if batch else each[0]
                observation = replaced(observation, of.path, joined)
        return observation

    def own_form(self, space: Any) -> Any:
        """The inverse of `padded_space`."""
        for of in (x for x in self.each if x.is_sequence):
            box = value_at(space, of.items)
            item = spaces.Box(box.low[0], box.high[0], dtype=box.dtype)
            space = replaced(space, of.path, spaces.Sequence(item))
        return space

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any] | None) -> Self:
        if not saved:
            return cls()
        each = tuple(
            ItemSet(tuple(x["items"]), x["marker"] and tuple(x["marker"]), bool(x["is_sequence"]))
            for x in saved["each"]
        )
        return cls(each, saved["chosen"], tuple(saved["unread"]), bool(saved["has_any_rows"]))


def sequences(space: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each `Sequence` inside Dicts and Tuples, and the Box of its items."""
    if isinstance(space, spaces.Sequence):
        if not isinstance(space.feature_space, spaces.Box):
            raise UsageError(
                f"The {label('observation', path)} is a Sequence of {space.feature_space}. Only "
                "one of Boxes is a set, so put each item's numbers in one Box."
            )
        yield path, space.feature_space
    elif isinstance(space, spaces.Dict | spaces.Tuple):
        for name, child in space.items() if isinstance(space, Mapping) else enumerate(space):
            yield from sequences(child, (*path, name))


def padded_space(space: Any, most: Callable[[Path], int]) -> Any:
    """With each `Sequence` in its padded form."""
    for path, box in list(sequences(space)):
        low, high = (np.tile(side.ravel(), (most(path), 1)) for side in (box.low, box.high))
        pairs = [(ITEMS, spaces.Box(low, high, dtype=box.dtype))]
        space = replaced(
            space, path, spaces.Dict([*pairs, (PRESENT, spaces.MultiBinary(len(low)))])
        )
    return space


def as_rows(listed: Any, path: Path, width: int, most: int | None = None) -> dict[str, np.ndarray]:
    """The value of a `Sequence` in padded form. Without `most`, it has no padding."""
    try:
        items = np.asarray(listed, float).reshape(len(listed), width)
    except (TypeError, ValueError):
        raise UsageError(
            f"The {label('observation', path)} is {brief(listed)}. It must be a sequence of items "
            f"with {width} numbers each."
        ) from None
    if most is not None and len(items) > most:
        raise UsageError(
            f"The {label('observation', path)} has {len(items)} items, and max_items is {most}. "
            "Raise max_items, or show only the most pressing."
        )
    rows = np.zeros((len(items) if most is None else most, width))
    rows[: len(items)] = items
    return {ITEMS: rows, PRESENT: np.arange(len(rows)) < len(items)}


def replaced(nest: Any, path: Path, value: Any) -> Any:
    """A copy of a space or an observation, with another value at that place."""
    if not path:
        return value
    inner = replaced(nest[path[0]], path[1:], value)
    if isinstance(nest, Mapping):
        pairs = [(name, inner if name == path[0] else x) for name, x in nest.items()]
        return spaces.Dict(pairs) if isinstance(nest, spaces.Dict) else dict(pairs)
    each = tuple(inner if index == path[0] else x for index, x in enumerate(nest))
    return spaces.Tuple(each) if isinstance(nest, spaces.Tuple) else each


def _rows_of(width: int, count: int, dtype: Any) -> spaces.Box:
    return spaces.Box(-math.inf, math.inf, (count, width), np.result_type(dtype, np.float32).type)


def _most_items(most: Any, name: str) -> int:
    if not (most := most.get(name) if isinstance(most, dict) else most):
        raise UsageError(
            f"The Sequence {name!r} is a set, and training needs room for it. Set max_items to "
            "the most items that it can have."
        )
    return int(most)


def _padded_set(space: Any, name: str, marker: str | None) -> ItemSet:
    if name == "observation" and not isinstance(space, spaces.Dict) and marker is None:
        items, path = space, Path()
    else:
        items, path = _child(space, name), (name,)
    if isinstance(items, spaces.Sequence) and marker is None:
        return ItemSet(path, None)
    if not isinstance(items, spaces.Box | spaces.MultiBinary) or len(items.shape) != 2:
        raise UsageError(
            f"sets names {name!r}, which is {items}, and no array of rows. A set is a Box of the "
            "shape (most, features), or a Sequence, which takes no marker."
        )
    if marker is not None and (of := _child(space, marker)).shape != items.shape[:1]:
        raise UsageError(
            f"The marker {marker!r} is {of}, but {name!r} has {items.shape[0]} rows. It needs a 0 "
            f"or 1 for each, as MultiBinary({items.shape[0]}) has."
        )
    return ItemSet(path, None if marker is None else (marker,))


def _child(space: Any, name: str) -> Any:
    if not isinstance(space, spaces.Dict):
        raise UsageError(
            f"sets names {name!r}, but {space} is no Dict. If it is all one set, write "
            "{'observation': None}."
        )
    if name not in space.spaces:
        hint = suggestion(name, map(str, space.spaces)) or f" It has {list(space.spaces)}."
        raise UsageError(f"sets names {name!r}, which the observation lacks.{hint}")
    return space[name]
