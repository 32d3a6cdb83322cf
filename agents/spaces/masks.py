"""Action masks, and the forms in which people write them.

Ours is flat: a bool for each option of each choice, in the order of the action space. A space
without choices has its switches masked, each as a choice of off and on.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from agents.errors import UsageError
from agents.spaces.nested import Path, brief, choices, leaves, value_at

KEY = "action_mask"
# It takes the place of a forbidden option's score. Its probability is exactly zero, and with −∞
# the entropy would be 0 × ∞.
FORBIDDEN = np.float32(-1e30)
_MOST_SEEN = 20_000  # values


def key_of(how: Any) -> str | None:
    """The key of `info` or of the observation that a value of `action_mask` names."""
    return KEY if how is True else how if isinstance(how, str) and ":" not in how else None


def masked_leaves(space: Space[Any]) -> tuple[list[Path], list[int]]:
    """The parts of the space that a mask covers, and the number of options in each choice."""
    found = list(leaves(space, "action"))
    chosen = {path: x for path, x in found if isinstance(x, spaces.Discrete | spaces.MultiDiscrete)}
    if chosen:
        return list(chosen), [n for leaf in chosen.values() for n in choices(leaf)[1].tolist()]
    switches = {path: x for path, x in found if isinstance(x, spaces.MultiBinary)}
    return list(switches), [2] * sum(math.prod(leaf.shape) for leaf in switches.values())


class MaskColumns:
    """Lays flat masks over the given columns of scores `[B, size]`."""

    def __init__(self, columns: Sequence[slice], size: int, are_switches: bool) -> None:
        covered = [index for own in columns for index in range(own.start, own.stop)]
        self.covers_all = len(covered) == size and not are_switches
        # For each score, the mask's entries that let it be high and low. The one past the end does.
        entries = np.arange(len(covered) * (1 + are_switches))
        self._high, self._low = np.full((2, size), len(entries))
        self._high[covered] = entries[1::2] if are_switches else entries
        self._low[covered] = entries[::2] if are_switches else len(entries)

    def apply(self, scores: Any, mask: Any, xp: Any = np) -> Any:
        """`xp` is NumPy, or TensorFlow's form of it."""
        if self.covers_all:
            return xp.where(mask, scores, FORBIDDEN)
        padded = xp.concatenate([mask, xp.ones_like(mask[:, :1])], axis=1)
        high, low = (xp.take(padded, entries, axis=1) for entries in (self._high, self._low))
        return xp.where(high, xp.where(low, scores, -FORBIDDEN), FORBIDDEN)


class MaskForm:
    """Checks and flattens the masks of one action space."""

    def __init__(self, space: Space[Any]) -> None:
        self._space, (self._paths, counts) = space, masked_leaves(space)
        if not counts:
            raise UsageError(
                f"action_mask needs Discrete, MultiDiscrete or MultiBinary actions, and {space} "
                "has none."
            )
        self._switches = [x for x, of in leaves(space, "action") if type(of) is spaces.MultiBinary]
        self.size, self._counts = sum(counts), counts
        self._firsts = np.cumsum([0, *counts[:-1]])
        self._seen: dict[Any, np.ndarray] = {}

    def flat(self, mask: Any) -> np.ndarray:
        """A read-only array `[size]` that allows something in every choice."""
        given = mask
        if type(mask) is not np.ndarray or mask.shape != (self.size,) or mask.dtype == object:
            mask = self._joined(mask)
        # Most environments have few masks, and a check takes as long as a step of theirs.
        if (allowed := self._seen.get(key := (mask.dtype, mask.tobytes()))) is None:
            allowed = self._checked(mask, given)
            allowed.flags.writeable = False
            if len(self._seen) * self.size < _MOST_SEEN:
                self._seen[key] = allowed
        return allowed

    def batch(self, masks: np.ndarray) -> np.ndarray:
        """Flat masks `[B, size]`, checked all at once."""
        return self._checked(masks, masks)

    def rows(self, masks: Any, count: int, is_nest: bool = False) -> list[Any]:
        """Each row's mask. A tuple has one for each, as `VectorEnv.call` does, or `is_nest`."""
        with suppress(LookupError, TypeError):
            if is_nest or isinstance(masks, Mapping):
                return [_row(masks, index) for index in range(count)]
            if len(masks) == count:
                return list(masks)
        raise UsageError(f"{count} observations need {count} masks, not {brief(masks)}.")

    def or_anything(self, mask: Any) -> np.ndarray:
        """As `flat`, but a mask that is all zero allows everything."""
        joined = self._joined(mask)
        is_empty = joined.dtype.kind in "biuf" and not joined.any()
        return np.ones(self.size, bool) if is_empty else self.flat(joined)

    def _checked(self, mask: np.ndarray, given: Any) -> np.ndarray:
        allowed = mask.astype(bool) if mask.dtype.kind in "biuf" else None
        if allowed is None or (mask.dtype != bool and np.count_nonzero(allowed != mask)):
            raise UsageError(
                f"The action mask {brief(given)} must hold only 0 and 1, or False and True."
            )
        some = np.logical_or.reduceat(allowed, self._firsts, axis=-1)
        if np.count_nonzero(some) < some.size:
            where = " in one of the choices" * (len(self._counts) > 1)
            raise UsageError(
                f"The action mask {brief(given)} allows nothing{where}, though an action is due. "
                "End the episode there, or allow an action that waits."
            )
        return allowed

    def _joined(self, mask: Any) -> np.ndarray:
        try:
            is_nested = isinstance(mask, Mapping) or (
                isinstance(self._space, spaces.Tuple)
                and len(mask) == len(self._space)
                and not all(map(np.isscalar, mask))
            )
            pieces = _pieces([value_at(mask, path) for path in self._paths] if is_nested else mask)
            sizes = [len(piece) for piece in pieces]
        except (LookupError, TypeError, ValueError):
            sizes = []
        if self._switches == self._paths and 2 * sum(sizes) == self.size:
            return self._with_off(np.concatenate(pieces))
        if sizes and is_nested and self._switches != self._paths:
            self._check_spares_switches(mask)
        # Pieces may not end inside a choice, unless they are single values.
        is_aligned = set(np.cumsum(sizes[:-1])) <= set(self._firsts) or set(sizes) == {1}
        if sum(sizes) != self.size or not is_aligned:
            each = f", flat or as arrays of {self._counts}" * (len(self._counts) > 1)
            raise UsageError(
                f"The action mask {brief(mask)} does not fit {self._space}. "
                f"It must have {self.size} values{each}."
            )
        joined = np.concatenate(pieces)
        return joined.astype(str) if joined.dtype.kind == "O" else joined

    def _with_off(self, may_be_on: np.ndarray) -> np.ndarray:
        if may_be_on.dtype != bool:
            raise UsageError(
                f"In the action mask {brief(may_be_on)}, 1 could mean that a switch may be on, or, "
                "as in Gymnasium, that it must be. Give bools for the first, or for each switch "
                "the pair (may be off, may be on)."
            )
        return np.stack([np.ones_like(may_be_on), may_be_on], axis=1).ravel()

    def _check_spares_switches(self, mask: Any) -> None:
        for path in self._switches:
            with suppress(LookupError, TypeError):
                if (own := value_at(mask, path)) is not None and np.any(np.asarray(own) != 2):
                    raise UsageError(
                        "Beside Discrete actions, a MultiBinary cannot be masked. Give None for "
                        "it, or make it a MultiDiscrete of twos."
                    )


def _pieces(mask: Any) -> list[np.ndarray]:
    is_list = isinstance(mask, list | tuple) or str(getattr(mask, "dtype", "")) == "object"
    if is_list and not all(map(np.isscalar, mask)):
        return [piece for each in mask for piece in _pieces(each)]
    return [np.ravel(list(mask) if is_list else mask)]


def _row(nest: Any, index: int) -> Any:
    if isinstance(nest, Mapping):
        return {name: _row(x, index) for name, x in nest.items() if x is not None}
    return tuple(_row(each, index) for each in nest) if isinstance(nest, tuple) else nest[index]
