"""Prioritised sampling (arXiv 1511.05952), in time that grows with the log of the buffer."""

import numpy as np

from agents.system.storage import State

EXPONENT, FLOOR = 0.6, 1e-5
# A wide tree is shallow, and adds little to the four bytes that each row's priority takes.
_BRANCHES = 8


class Priorities:
    """Row i is drawn with a probability proportional to (|error_i| + FLOOR) ** EXPONENT."""

    def __init__(self, capacity: int) -> None:
        # Level 0 has the rows' masses, and each further level the sums of the one below.
        self._levels: list[np.ndarray] = []
        while not self._levels or capacity > 1:
            capacity = -(-capacity // _BRANCHES)
            self._levels.append(np.zeros((capacity, _BRANCHES), np.float32))
        self._highest = 1.0

    @property
    def nbytes(self) -> int:
        return sum(level.nbytes for level in self._levels)

    def add(self, rows: np.ndarray, valid: np.ndarray | bool = True) -> None:
        """Give new rows the highest priority so far."""
        self._set(rows, self._highest * valid)

    def update(self, rows: np.ndarray, errors: np.ndarray) -> None:
        masses = (np.abs(errors.ravel()) + FLOOR) ** EXPONENT
        self._highest = max(self._highest, float(masses.max()))
        self._set(rows.ravel(), masses)

    def draw(
        self, rng: np.random.Generator, shape: tuple[int, int], correction: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows `[updates, B]`, and importance weights whose largest in each minibatch is 1."""
        rows = np.zeros(shape[0] * shape[1], np.int64)
        for level in reversed(self._levels):
            bounds = level.take(rows, axis=0).cumsum(axis=1, dtype=np.float64)
            # The point lies below the last bound, so a branch without mass is never taken.
            point = rng.random((len(rows), 1)) * bounds[:, -1:]
            rows = rows * _BRANCHES + (bounds > point).argmax(axis=1)
        masses = self._levels[0].ravel()[rows].reshape(shape)
        weights = (masses.min(axis=1, keepdims=True) / masses) ** correction
        return rows.reshape(shape), weights.astype(np.float32)

    def state(self, size: int) -> State:
        return {"masses": self._levels[0].ravel()[:size], "highest": self._highest}

    def restore(self, state: State) -> None:
        self._highest = float(state["highest"])
        self._set(np.arange(len(state["masses"])), state["masses"])

    def _set(self, rows: np.ndarray, masses: np.ndarray | float) -> None:
        for level in self._levels:
            level.ravel()[rows] = masses
            rows = np.unique(rows // _BRANCHES)
            masses = level.take(rows, axis=0).sum(axis=1)
