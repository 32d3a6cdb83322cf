"""What J is thought to be, how far it has been from its forecasts, and the room that leaves."""

from typing import Any

import numpy as np

from agents.safety.cost_ledger import CostEstimate
from agents.safety.fallback import FAR
from agents.system.storage import State

_KEPT, _FEWEST = 20, 3
_MOST_MARGIN = 0.9  # of the limit, or the errors of one unsafe spell would stop learning for long
_LEAST_GAIN = 0.3  # the share of a surprise that is believed, however noisy the measure
_LEAST_BASE = 0.02  # of the limit: a J under this counts as this, where it sets a scale
_AIMED_SHARE = 0.02  # of iterations over the limit
_WARINESS = 0.5  # further deviations of margin for each violation beyond that share
_TINY = 1e-150


class CostForecast:
    """A step that is chosen for its low predicted cost tends to cost more than predicted.

    Errors grow with the root of J, as a count's do. Each is kept as it would be at the limit.
    """

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self._expected = self._errors = self._noise = np.zeros((0, *shape))
        self.caution: Any = np.zeros(shape)  # recent violations beyond the share that is aimed at
        self._level: Any = 0.0

    def expect(self, change: Any) -> None:
        """The next J, by a step's linear `change`. A fall slows as J nears 0."""
        level, base = self._level, np.maximum(self._level, _TINY)
        fall = base * np.expm1(np.minimum(change, 0) / base)
        self._expected = np.array([level + np.where((change < 0) & (level > 0), fall, change)])

    def expect_nothing(self) -> None:
        self._expected = self._errors[:0]

    def observe(self, cost: CostEstimate, limit: Any) -> Any:
        """J, between its measure and its forecast.

        As in a Kalman filter, the forecast counts as far as its errors are the measure's own noise.
        """
        # A step that went far over is undone, and the next ones are shorter.
        is_surprise = (limit < cost.mean) & (cost.mean <= FAR * limit) & (len(self._expected) > 0)
        self.caution = np.maximum(self.caution + is_surprise - _AIMED_SHARE, 0)
        self._level = cost.mean
        if not len(self._expected):
            return cost.mean
        roots = [np.sqrt(_base(x, limit)) for x in (cost.mean, self._expected[0])]
        factor = np.where(limit > 0, 2 * np.sqrt(limit) / sum(roots), 1)
        self._errors = np.append(self._errors, factor * (cost.mean - self._expected), 0)[-_KEPT:]
        self._noise = np.append(self._noise, [np.square(factor * cost.error)], 0)[-_KEPT:]
        if len(self._errors) < _FEWEST:
            return cost.mean
        bias, spread = self._moments()
        doubt = np.minimum(_recent(self._noise) / np.maximum(spread**2, _TINY), 1 - _LEAST_GAIN)
        self._level = cost.mean - doubt * (self._errors[-1] - bias) / factor
        return self._level

    def margin(self, cost: CostEstimate, deviations: float, limit: Any) -> Any:
        """How far under the limit to aim: the errors' mean and so many standard deviations."""
        bias, spread = self._moments() if len(self._errors) >= _FEWEST else (0.0, 0.0)
        deviations += _WARINESS * self.caution
        margin = np.maximum(bias, 0) + deviations * np.maximum(spread, cost.error)
        root_left = np.maximum(1 - margin / np.maximum(2 * limit, _TINY), 0)
        return np.where(limit > 0, limit * np.minimum(1 - root_left**2, _MOST_MARGIN), margin)

    def _moments(self) -> tuple[Any, Any]:
        bias, count = _recent(self._errors), len(self._errors)
        return bias, np.sqrt(_recent(np.square(self._errors - bias)) * count / (count - 1))

    def state(self) -> State:
        history = {"errors": self._errors, "noise": self._noise}
        return {"expected": self._expected, "caution": self.caution, **history}

    def restore(self, state: State) -> None:
        self._expected, self._errors = state["expected"], state["errors"]
        self._noise, self.caution = state["noise"], state["caution"]


def room(cost: Any, target: Any, limit: Any) -> Any:
    """The linear change that takes J to `target`, if J moves by factors, as a tail's share does."""
    base, gap = _base(cost, limit), target - cost
    by_factors = base * np.log(np.maximum(1 + gap / base, _LEAST_BASE))
    return np.where((cost >= 0) & (limit > 0), by_factors, gap)


def _base(cost: Any, limit: Any) -> Any:
    return np.maximum(cost, np.maximum(_LEAST_BASE * limit, _TINY))


def _recent(values: np.ndarray) -> Any:
    """A mean in which later ones count more, since errors follow the size of the steps."""
    return np.average(values, axis=0, weights=np.arange(1, len(values) + 1))
