"""`frame_stack`: the latest observations of an episode, oldest first."""

from typing import Any

import numpy as np

from agents.spaces.nested import nest
from agents.spaces.observations import ObservationLayout, Parts


class Frames:
    """Encodes one environment's observations, or those of a batch, with the ones before them.

    An episode starts with copies of its first observation.
    """

    def __init__(self, layout: ObservationLayout, *batch: int) -> None:
        self._layout, self._batch = layout, batch
        self._held: list[np.ndarray] = []  # for each leaf, [*batch, frames, ...]
        if layout.frame_stack == 1 and not batch:
            self.encode = layout.encode  # type: ignore[method-assign]

    def first(self, observation: Any, rows: np.ndarray | None = None) -> Parts:
        """Start an episode, in all rows of a batch or in some. The others keep their frames."""
        if self._layout.frame_stack == 1:
            return self._layout.encode(observation, self._batch)
        count, axis = self._layout.frame_stack, len(self._batch)
        fresh = [value.repeat(count, axis) for value in self._read(observation)]
        if rows is not None and self._held:
            pairs = zip(fresh, self._held, strict=True)
            fresh = [in_rows(rows, new, old) for new, old in pairs]
        return self._hold(fresh)

    def encode(self, observation: Any) -> Parts:
        """Go on with the episode."""
        if not self._held:
            return self.first(observation)
        axis = len(self._batch)
        later = (*[slice(None)] * axis, slice(1, None))
        pairs = zip(self._held, self._read(observation), strict=True)
        return self._hold([np.concatenate([old[later], new], axis) for old, new in pairs])

    def _read(self, observation: Any) -> list[np.ndarray]:
        values = (leaf.read(observation, self._batch) for leaf in self._layout.frame.leaves)
        return [np.expand_dims(value, len(self._batch)) for value in values]

    def _hold(self, stacks: list[np.ndarray]) -> Parts:
        self._held = stacks
        return self._layout.encode(nest(self._layout.space, iter(stacks)), self._batch)


def in_rows(rows: np.ndarray, chosen: np.ndarray, other: np.ndarray) -> np.ndarray:
    """`chosen` in the rows that are True, and `other` in the rest."""
    return np.where(rows.reshape(-1, *[1] * (chosen.ndim - 1)), chosen, other)
