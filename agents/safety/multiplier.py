"""A Lagrange multiplier as a PID controller of episode cost (arXiv 2007.03964)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agents.config.keys import Kind, flag, number
from agents.system.storage import State

GAINS = (1.0, 0.1, 0.5)
_SMOOTHING = 0.5  # the share of the smoothed J that an iteration keeps
# In limits. Cost can be 40 times its limit, and an integral that took that in would take as many
# iterations to unwind.
LARGEST_ERROR = 3.0


def _are_gains(value: Any) -> bool:
    return (
        isinstance(value, tuple | list) and len(value) == 3 and all(map(number(0).accepts, value))
    )


pid_gains = Kind(
    "True, or three numbers >= 0: (K_p, K_i, K_d)",
    lambda value: flag.accepts(value) or _are_gains(value),
    lambda value: tuple(map(float, value)) if _are_gains(value) else bool(value) or None,
)


class PID:
    """Errors are shares of the limit, so that no gain depends on the unit of cost."""

    def __init__(self) -> None:
        self._now: State = {}

    def step(
        self, multiplier: Any, cost: Any, limit: Any, scale: Any, gains: Sequence[float]
    ) -> Any:
        """The next μ, for a measured J. The integral starts from the present `multiplier`."""
        k_p, k_i, k_d = gains
        cost = np.minimum(cost, limit + LARGEST_ERROR * scale)
        before = self._now.get("cost", cost)
        smoothed = _SMOOTHING * before + (1 - _SMOOTHING) * cost
        integral = self._now.get("integral", multiplier) + k_i * (cost - limit) / scale
        self._now = {"cost": smoothed, "integral": np.maximum(integral, 0)}
        error, rise = (smoothed - limit) / scale, np.maximum(smoothed - before, 0) / scale
        return np.maximum(k_p * error + self._now["integral"] + k_d * rise, 0)

    def state(self) -> State:
        return self._now

    def restore(self, state: State) -> None:
        self._now = dict(state)
