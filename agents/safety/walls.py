"""A limit of 0. Cost gives no warning there, so each crossing must teach as much as it can."""

from typing import Any

import numpy as np

from agents.spaces.observations import Parts
from agents.system.storage import State, in_order, numbered

_MARKS, _EACH = 64, 8  # states in all, and of one crossing
_WEIGHT = 2.0  # of one crossing's states in the trust region, where the rollout's count 1
_ALLOWANCE = 0.04  # the share of a run's iterations that may cross


class Walls:
    """Raw states at which such a cost came. The policy moves slowly there, and freely elsewhere."""

    def __init__(self) -> None:
        self.crossings = 0
        self._states: Parts = ()

    def mark(self, seen: Parts, crossed: np.ndarray, rng: np.random.Generator) -> None:
        """Take in a rollout `[B]`, and which of its steps crossed."""
        rows, start = rng.choice(np.flatnonzero(crossed), _EACH), self.crossings * _EACH % _MARKS
        self._states = tuple(part.copy() for part in self.marked(seen)[0])
        for marks, part in zip(self._states, seen, strict=True):
            marks[start : start + _EACH] = part[rows]
        self.crossings += 1

    def marked(self, like: Parts) -> tuple[Parts, Any]:
        """Always as many states, so that nothing is compiled again, and the weight of each."""
        states = self._states or tuple(part[:1].repeat(_MARKS, axis=0) for part in like)
        return states, np.float32(np.arange(_MARKS) < self.crossings * _EACH) * _WEIGHT / _EACH

    def are_spent(self, iterations: float) -> bool:
        """Whether a run of that many cannot afford another crossing."""
        return self.crossings >= max(int(_ALLOWANCE * iterations), 1)

    def remarks(self, iterations: float) -> list[str]:
        spent = (
            "It stopped learning once it had crossed its limit of 0 as often as a run of this "
            "length may. More total_steps, or a limit above 0, would let it go on."
        )
        return [spent] if self.are_spent(iterations) else []

    def state(self) -> State:
        return {"crossings": self.crossings, "states": numbered(self._states)}

    def restore(self, state: State) -> None:
        self.crossings = int(state["crossings"])
        self._states = tuple(in_order(state.get("states", {})))
