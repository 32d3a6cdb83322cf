"""How far episode cost has been from its forecasts, and the margin that follows from that."""

from typing import Any

import numpy as np

from agents.safety.cost_ledger import CostEstimate
from agents.system.storage import State

_KEPT, _FEWEST = 20, 3
# Without this bound, the large errors of one unsafe spell would stop learning long after it.
# It grows with J, since a noisy slope can promise several times the fall that it gives.
_MOST_OF_LIMIT, _MOST_OF_COST = 0.8, 3.0


class CostForecast:
    """A step that is chosen for its low predicted cost tends to cost more than predicted."""

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self._expected = self._errors = np.zeros((0, *shape))

    def expect(self, cost: Any) -> None:
        """The forecast of the next rollout's J, if there is one."""
        self._expected = self._errors[:0] if cost is None else np.array([cost], float)

    def observe(self, cost: Any) -> None:
        self._errors = np.append(self._errors, cost - self._expected, axis=0)[-_KEPT:]

    def margin(self, cost: CostEstimate, deviations: float, limit: Any) -> Any:
        """What to add to J: the recent errors' mean and so many of their standard deviations.

        Errors have a long tail, so it is no less than the largest, which a new one seldom passes.
        """
        bias, spread = 0.0, cost.error
        if len(self._errors) >= _FEWEST:
            bias, spread = np.maximum(self._errors.mean(0), 0), self._errors.std(0, ddof=1)
        margin = np.maximum(bias + deviations * spread, self._errors.max(axis=0, initial=0))
        return np.minimum(margin, _MOST_OF_LIMIT * limit + _MOST_OF_COST * np.maximum(cost.mean, 0))

    def state(self) -> State:
        return {"expected": self._expected, "errors": self._errors}

    def restore(self, state: State) -> None:
        self._expected, self._errors = state["expected"], state["errors"]
