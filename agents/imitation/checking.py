"""From a recording to demonstrations. Each fault names its array and its first bad row."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from agents.collect.transitions import Transitions
from agents.errors import UsageError, suggestion
from agents.imitation.array_names import refuse_unknown, stems_of
from agents.imitation.npz import LABELS, array_name
from agents.spaces.frames import Frames
from agents.spaces.nested import brief, choices, leaves, nest
from agents.spaces.observations import ObservationLayout, Parts
from agents.spaces.task import Task
from agents.system.memory import check_fits


def check_steps_fit(
    steps: float, layout: ObservationLayout, action_size: int, fix: str = "Use fewer episodes."
) -> None:
    """Refuse more steps of demonstrations than memory can hold."""
    # An observation is held as it came, and twice each in transitions and replay. Statistics take
    # two copies of its features in float64, and a recorder has a few Python objects for each step.
    row = 5 * sum(part.nbytes for part in layout.allocate(1))
    row += 16 * math.prod(layout.features_shape) + 32 * action_size + 500
    check_fits(steps * row, f"{steps:,.0f} steps of demonstrations", fix)


def checked(
    recording: Mapping[str, np.ndarray], task: Task, name: str, is_labelled: bool = False
) -> Transitions:
    try:
        return _Reader(recording, task).demonstrations(is_labelled)
    except UsageError as error:
        raise UsageError(f"{name}: {error} docs/demonstrations.md has the layout.") from None


class _Reader:
    def __init__(self, recording: Mapping[str, np.ndarray], task: Task) -> None:
        self._recording, self._task, self._names = recording, task, list(recording)
        refuse_unknown(self._names)
        self._first = self._name("actions", next(leaves(task.actions.space, "action"))[0])
        if not self._names or not (first := self._read(self._first)).size:
            raise UsageError(f"There is no episode: {self._first} has no row.")
        self._steps = len(first)
        check_steps_fit(self._steps, task.observations, task.actions.action_size)

    def demonstrations(self, is_labelled: bool) -> Transitions:
        action = self._actions("actions")
        seen = self._observations("observations")
        ended, terminated, is_clear = self._ends()
        if self._has("last_observations"):
            last = self._observations("last_observations", int(ended.sum()))
        elif self._has("next_observations"):
            after = self._observations("next_observations")
            goes_on = _goes_on(seen, after, ended)
            # A vector environment gives the next episode's first observation at an end.
            is_clear &= ~goes_on
            ended |= ~goes_on
            last = [x[ended] for x in after]
        else:
            last, is_clear = [x[ended] for x in seen], np.zeros(self._steps, bool)
        observation, last_parts = self._encoded(seen, last, ended)
        reward = np.full(self._steps, np.nan)
        if self._has("rewards"):
            reward[:] = self._array(self._name("rewards"), ())
        following = tuple(np.roll(part, -1, 0) for part in observation)
        for part, own in zip(following, last_parts, strict=True):
            part[ended] = own
        if (layout := self._task.observations).previous_action:
            held = np.column_stack([action, np.ones(self._steps, np.float32)])
            observation = layout.with_previous(observation, np.roll(held * ~ended[:, None], 1, 0))
            following = layout.with_previous(following, held)
        return Transitions(
            observation,
            action,
            reward,
            (),
            following,
            terminated,
            ended & ~terminated,
            self._allowed(observation, action) if self._task.is_masked else (),
            # A step that was cut has no known outcome without its next observation and next mask.
            valid=~ended | terminated | (is_clear & (not self._task.is_masked)),
            extras={"label": self._actions(LABELS) if is_labelled else action},
        )

    def _ends(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Whether each step ends an episode, whether for good, and whether that is known."""
        marks = ("terminations", "truncations", "dones", "episode_starts")
        if not any(map(self._has, marks)):
            raise UsageError(
                "Neither terminations nor truncations is there to say where episodes end."
            )
        terminated, cut = map(self._marked, marks[:2])
        other = np.zeros(self._steps, bool)  # ends of which the file does not say the kind
        if not all(map(self._has, marks[:2])):
            other = self._marked("dones") | np.append(self._marked("episode_starts")[1:], False)
        ended = terminated | cut | other
        ended[-1] = True
        if self._has("terminations"):
            return ended, terminated, np.ones(self._steps, bool)
        if self._has("truncations"):
            return ended, other & ~cut, np.ones(self._steps, bool)
        # No time limit ended an episode that is shorter than another. The longest may be either.
        lengths = np.diff(np.flatnonzero(ended), prepend=-1)
        terminated[ended] = other[ended] & (lengths < lengths.max())
        return ended, terminated, terminated | ~ended

    def _marked(self, ours: str) -> np.ndarray:
        """The steps that an array of that meaning marks, under any of its names."""
        flags = [self._flags(name, ()) for name in stems_of(ours, self._names)]
        return np.any([np.zeros(self._steps, bool), *flags], axis=0)

    def _has(self, ours: str) -> bool:
        return bool(stems_of(ours, self._names))

    def _name(self, ours: str, path: tuple[Any, ...] = ()) -> str:
        return array_name([*stems_of(ours, self._names), ours][0], path)

    def _read(self, name: str) -> np.ndarray:
        if name not in self._names:
            hint = suggestion(name, self._names).replace("Did you mean", "Is it")
            raise UsageError(f"The array {name} is missing from {sorted(self._names)}.{hint}")
        return np.atleast_1d(self._recording[name])

    def _array(self, name: str, shape: tuple[int, ...], episodes: int | None = None) -> np.ndarray:
        """Finite numbers, with a row for each step, or for each of `episodes`."""
        array, rows = self._read(name), episodes or self._steps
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

    def _observations(self, stem: str, episodes: int | None = None) -> list[np.ndarray]:
        arrays = []
        for leaf in self._task.observations.frame.leaves:
            name = self._name(stem, leaf.path)
            if any(leaf is x for pair in self._task.observations.set_leaves for x in pair):
                arrays.append(self._rows(name, leaf.space.shape, episodes))
                continue
            arrays.append(self._array(name, leaf.space.shape, episodes))
            # As in training, a feature may pass its Box's bounds.
            if leaf.is_compact or not isinstance(leaf.space, spaces.Box):
                _refuse_outside(name, arrays[-1], leaf.space)
        return arrays

    def _rows(self, name: str, shape: tuple[int, ...], episodes: int | None) -> np.ndarray:
        """Of a set, which may have fewer rows than here. Encoding checks the real ones."""
        array, padded = self._read(name), np.zeros((episodes or self._steps, *shape))
        if array.ndim != padded.ndim or array.dtype.kind not in "fiub":
            raise UsageError(f"{name} must hold numbers of the shape {padded.shape}.")
        if (len(array), *array.shape[2:]) != (len(padded), *shape[1:]) or array.shape[1] > shape[0]:
            raise UsageError(f"{name} has the shape {array.shape}, and {padded.shape} is the most.")
        are_listed = all(x.is_sequence for x in self._task.observations.sets.each)
        if array.shape[1] < shape[0] and not are_listed:
            raise UsageError(f"{name} has the shape {array.shape}, not {padded.shape}.")
        padded[:, : array.shape[1]] = array
        return padded

    def _allowed(self, observation: Parts, action: np.ndarray) -> np.ndarray:
        task = self._task
        mask = task.allowed(observation, self._masks(action) if task.has_mask else None)
        _refuse("actions", action, ~task.actions.allowed(mask, action), "picks a row of padding")
        return mask

    def _actions(self, stem: str) -> np.ndarray:
        layout, columns = self._task.actions, []
        for path, leaf in leaves(layout.space, "action"):
            array = self._array(name := self._name(stem, path), leaf.shape)
            # Only its author knows whether such a file is unclipped, or in other units.
            fix = ". Use its units, and clip what the environment clipped"
            _refuse_outside(name, array, leaf, fix if isinstance(leaf, spaces.Box) else "")
            columns.append(array.reshape(self._steps, -1))
        scale = np.where(layout.scale > 0, layout.scale, 1)
        return layout.clip((np.concatenate(columns, axis=1) - layout.shift) / scale)

    def _masks(self, action: np.ndarray) -> np.ndarray:
        layout, key = self._task.actions, self._task.mask_key
        name = self._name("observations", (key,))
        if name not in self._names or self._has("action_masks"):
            name = self._name("action_masks")
        mask = self._flags(name, (layout.mask_size,))
        is_forbidden = ~layout.allowed(mask, action)
        _refuse("actions", action, is_forbidden, f"is forbidden by its mask in {name}")
        return mask

    def _encoded(self, seen: list[Any], last: list[Any], ended: np.ndarray) -> tuple[Parts, Parts]:
        layout = self._task.observations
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


def _goes_on(seen: list[np.ndarray], after: list[np.ndarray], ended: np.ndarray) -> np.ndarray:
    """Whether each step led to the next row. D4RL's `qlearning_dataset` shows cuts only so."""
    goes_on = np.arange(len(ended)) < len(ended) - 1
    for one, other in zip(seen, after, strict=True):
        precision = np.float32 if "f" in (one.dtype.kind, other.dtype.kind) else one.dtype
        is_same = one[1:].astype(precision, copy=False) == other[:-1].astype(precision, copy=False)
        goes_on[:-1] &= is_same.all(axis=tuple(range(1, one.ndim)))
    if (breaks := np.flatnonzero(~goes_on & ~ended)).size > len(ended) / 2:
        raise UsageError(
            f"Row {breaks[0]} of next_observations, like most, is not the next row of "
            "observations. Put each episode's steps in order, and the episodes end to end."
        )
    return goes_on


def _put(stores: Parts, row: int, parts: Parts) -> None:
    for store, part in zip(stores, parts, strict=True):
        store[row] = part


def _refuse_outside(name: str, array: np.ndarray, space: Any, fix: str = "") -> None:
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
    _refuse(name, array, is_outside, f"is not in {space}{fix}")


def _refuse(name: str, array: np.ndarray, is_wrong: np.ndarray, fault: str) -> None:
    for row in np.flatnonzero(is_wrong.reshape(len(array), -1).any(axis=1))[:1]:
        raise UsageError(f"Row {row} of {name}, {brief(array[row])}, {fault}.")
