"""From a recording to demonstrations. Each fault names its array and its first bad row."""

import logging
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from agents.collect.setup import EnvSetup
from agents.envs.masks import MaskForm, key_of
from agents.errors import UsageError, suggestion
from agents.imitation.demonstrations import Demonstrations
from agents.imitation.npz import LABELS, Recording, array_name
from agents.spaces.frames import Frames
from agents.spaces.nested import brief, choices, leaves, nest
from agents.spaces.observations import Parts

log = logging.getLogger("agents")

_ENDS = ("terminations", "truncations")


def checked(
    recording: Recording, setup: EnvSetup, name: str, is_labelled: bool = False
) -> Demonstrations:
    try:
        reader = _Reader(recording, setup)
        demonstrations = reader.demonstrations(is_labelled)
    except UsageError as error:
        raise UsageError(f"{name}: {error} docs/demonstrations.md has the layout.") from None
    for other in sorted(recording.keys() - reader.used - {"action_masks"}):
        if hint := suggestion(other, {"rewards", "last_observations", *_ENDS} - reader.used):
            log.warning(f"{name}: {other} is not used.{hint}")
    return demonstrations


class _Reader:
    def __init__(self, recording: Recording, setup: EnvSetup) -> None:
        self._recording, self._setup, self.used = recording, setup, set[str]()
        self._first = array_name("actions", next(leaves(setup.actions.space, "action"))[0])
        if not recording or not np.size(recording.get(self._first, 0)):
            raise UsageError(f"There is no episode: {self._first} has no row.")
        self._steps = len(np.atleast_1d(recording.get(self._first, ())))

    def demonstrations(self, is_labelled: bool) -> Demonstrations:
        has, setup, action = self._recording.__contains__, self._setup, self._actions("actions")
        if not any(map(has, _ENDS)):
            raise UsageError(
                "Neither terminations nor truncations is there to say where episodes end."
            )
        never = np.zeros(self._steps, bool)
        terminated, cut = (self._flags(name, ()) if has(name) else never for name in _ENDS)
        ended = terminated | cut
        ended[-1] = True
        seen = self._observations("observations", self._steps)
        has_last = any(name.startswith("last_observations") for name in self._recording)
        last = self._observations("last_observations", int(ended.sum())) if has_last else None
        mask = self._masks(action) if setup.source.action_mask else ()
        # A step that was cut has no known outcome without its next observation and its next mask.
        leads_on = ~ended | terminated | (has_last and not setup.source.action_mask)
        observation, last_parts = self._encoded(seen, last or [x[ended] for x in seen], ended)
        return Demonstrations(
            observation,
            action,
            self._actions(LABELS) if is_labelled else action,
            self._array("rewards", ()).astype(float)
            if has("rewards")
            else np.full(self._steps, np.nan),
            terminated,
            ended,
            mask,
            leads_on,
            last_parts,
        )

    def _array(self, name: str, shape: tuple[int, ...], episodes: int | None = None) -> np.ndarray:
        """Finite numbers, with a row for each step, or for each of `episodes`."""
        if name not in self._recording:
            hint = suggestion(name, self._recording.keys() - self.used).replace(
                "Did you mean", "Is it"
            )
            raise UsageError(f"The array {name} is missing from {sorted(self._recording)}.{hint}")
        array, rows = np.atleast_1d(self._recording[name]), episodes or self._steps
        self.used.add(name)
        if array.dtype.kind not in "fiub":
            raise UsageError(f"{name} holds {array.dtype}, from row 0 on. It must hold numbers.")
        if len(array) != rows:
            other = f"there are {rows} episodes" if episodes else f"{self._first} has {rows}"
            raise UsageError(
                f"{name} has {len(array)} rows, but {other}: "
                f"row {min(len(array), rows)} has no match."
            )
        if array.shape[1:] != shape and not array.size == rows == rows * math.prod(shape):
            raise UsageError(f"{name} has the shape {array.shape[1:]} from row 0 on, not {shape}.")
        _refuse(name, array, ~np.isfinite(array), "holds a NaN or an infinite value")
        return array.reshape(rows, *shape)

    def _flags(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        array = self._array(name, shape)
        _refuse(name, array, (array != 0) & (array != 1), "must hold only 0 and 1")
        return array > 0

    def _observations(self, stem: str, rows: int) -> list[np.ndarray]:
        arrays = []
        for leaf in self._setup.observations.frame.leaves:
            name = array_name(stem, leaf.path)
            arrays.append(
                self._array(name, leaf.space.shape, None if stem == "observations" else rows)
            )
            # As in training, a reading may pass its Box's bounds.
            if leaf.is_compact or not isinstance(leaf.space, spaces.Box):
                _refuse_outside(name, arrays[-1], leaf.space)
        return arrays

    def _actions(self, stem: str) -> np.ndarray:
        layout, columns = self._setup.actions, []
        for path, leaf in leaves(layout.space, "action"):
            array = self._array(name := array_name(stem, path), leaf.shape)
            _refuse_outside(name, array, leaf)
            columns.append(array.reshape(self._steps, -1))
        scale = np.where(layout.scale > 0, layout.scale, 1)
        return layout.clip((np.concatenate(columns, axis=1) - layout.shift) / scale)

    def _masks(self, action: np.ndarray) -> np.ndarray:
        layout, key = self._setup.actions, key_of(self._setup.source.action_mask)
        name = f"observations/{key}"
        name = (
            name
            if name in self._recording and "action_masks" not in self._recording
            else "action_masks"
        )
        mask = self._flags(name, (MaskForm(layout.space).size,))
        wide = np.zeros((self._steps, layout.width), bool)
        wide[:, layout.choice_columns] = mask
        for span in (span for span in layout.spans if span.kind == "choice"):
            chosen = action[:, span.actions.start].round().astype(int)
            is_allowed = wide[:, span.columns][np.arange(self._steps), chosen]
            _refuse("actions", chosen, ~is_allowed, f"is forbidden by its mask in {name}")
        return mask

    def _encoded(self, seen: list[Any], last: list[Any], ended: np.ndarray) -> tuple[Parts, Parts]:
        layout = self._setup.observations
        if layout.frame_stack == 1:
            both = (layout.encode(nest(layout.space, iter(x)), (len(x[0]),)) for x in (seen, last))
            one, other = (tuple(map(np.asarray, parts, layout.dtypes)) for parts in both)
            return one, other

        def values(arrays: list[Any]) -> Iterator[Any]:
            return (nest(layout.space, iter(row)) for row in zip(*arrays, strict=True))

        steps, ends = layout.allocate(len(ended)), layout.allocate(len(last[0]))
        frames, lasts = Frames(layout), enumerate(values(last))
        for row, value in enumerate(values(seen)):
            _put(steps, row, frames.encode(value))
            if ended[row]:
                episode, value = next(lasts)
                _put(ends, episode, frames.encode(value))
                frames = Frames(layout)
        return steps, ends


def _put(stores: Parts, row: int, parts: Parts) -> None:
    for store, part in zip(stores, parts, strict=True):
        store[row] = part


def _refuse_outside(name: str, array: np.ndarray, space: Any) -> None:
    low, high = getattr(space, "low", 0), getattr(space, "high", 1)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        low, counts = (x.reshape(space.shape) for x in choices(space))
        high = low + counts - 1
    if space.dtype.kind == "f":  # a bound in float32 is not quite the same number in float64
        slack = 1e-6 * np.maximum(np.abs(array, dtype=float), 1)
        is_outside = (array + slack < low) | (array - slack > high)
    else:
        is_outside = (array < low) | (array > high)
        is_outside |= array % 1 != 0 if array.dtype.kind == "f" else False
    _refuse(name, array, is_outside, f"is not in {space}")


def _refuse(name: str, array: np.ndarray, is_wrong: np.ndarray, fault: str) -> None:
    for row in np.flatnonzero(is_wrong.reshape(len(array), -1).any(axis=1))[:1]:
        raise UsageError(f"Row {row} of {name}, {brief(array[row])}, {fault}.")
