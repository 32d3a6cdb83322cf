"""How wide LBPO's learned noise starts, and how it widens while the budget allows."""

from typing import Any

import numpy as np

FIRST = 0.02  # nothing is known yet of how much noise is safe
BOUNDS = (1e-3, 1.0)
WIDE = 0.3  # steps are measured in σ, so a narrow one travels too slowly
WIDE_AT_A_WALL = 0.08  # with a limit of 0, the mean must keep four σ away
AFTER_A_CROSSING = 0.6
DOUBLINGS = 5  # the first iterations, in which σ may double
EARLY = 0.15  # the share of a run in which it may widen within the trust region
SHARE_OF_BUDGET = 0.5
SHARE_OF_UNSAFE_COST = 0.2  # an unsafe start has no budget, and needs noise to find its way out


def widest_step(sigma: np.ndarray, max_kl: float) -> Any:
    """The σ `[A]` at the edge of the trust region."""
    return sigma * np.exp(np.sqrt(max_kl / len(sigma)))
