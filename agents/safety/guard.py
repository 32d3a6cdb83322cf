"""What LBPO adds to the paper to stay safe: a margin, a way back, and care at a limit of 0."""

from typing import Any

import numpy as np

from agents.safety import noise
from agents.safety.cost_forecast import CostForecast, room
from agents.safety.cost_ledger import CostEstimate, CostLedger
from agents.safety.fallback import Fallback
from agents.safety.walls import Walls
from agents.spaces.observations import Parts
from agents.system.storage import State

_LEAST_REACH, _MOST_REACH = 0.5, 0.97


class Guard:
    def __init__(self, ledger: CostLedger) -> None:
        self._ledger = ledger
        self.forecast, self.fallback = CostForecast(ledger.unit.shape), Fallback()
        self.walls = Walls()

    def safer_policy(
        self, policy: State, cost: CostEstimate, limit: Any, iterations: float
    ) -> State | None:
        """The one to go back to, if it is time. `iterations` are those of the whole run."""
        return self.fallback.observe(policy, cost, limit, self.walls.are_spent(iterations))

    def has_hit_a_wall(self, seen: Parts, costs: np.ndarray, limit: Any, rng: Any) -> bool:
        """Whether the steps `[B]` have passed a limit of 0 that was kept before. It notes where."""
        crossed = (costs.reshape(len(seen[0]), -1) > 0) @ np.ravel(limit == 0)
        if not (crossed.any() and self._ledger.was_ever_safe):
            return False
        self.walls.mark(seen, crossed, rng)
        return True

    def spare(self, cost: CostEstimate, limit: Any, deviations: float | None) -> Any:
        """d − J, less the margin. Call it once for each rollout."""
        level = self.forecast.observe(cost, limit)
        if deviations is None:
            return limit - cost.mean
        return room(level, limit - self.forecast.margin(cost, deviations, limit), limit)

    def reach(self, cost: CostEstimate, limit: Any) -> np.ndarray:
        """The share of the trust region that a margin may take. The rest is kept for reward."""
        # Where cost's slope is mostly noise, even a sliver for reward outweighs the rest.
        most = np.where(self.forecast.caution > 1, 1.001, _MOST_REACH)
        used = cost.mean / np.maximum(limit, 1e-30)
        return np.ravel(np.clip(_LEAST_REACH + used, _LEAST_REACH, most)).astype(np.float32)

    def trust(self, cost: CostEstimate | None, limit: Any, iterations: float) -> float:
        """The share of `max_kl` that this step may use."""
        is_safe = cost is not None and np.all(cost.mean <= limit)
        return 0.0 if is_safe and self.walls.are_spent(iterations) else self.fallback.trust

    def wanted_sigma(self, sigma: np.ndarray, max_kl: float, limit: Any, progress: float) -> Any:
        """What a learned σ should widen to, if the budget allows. Steps move it too."""
        is_lost = not self._ledger.was_ever_safe
        wide = noise.WIDE_AT_A_WALL if np.any(limit == 0) and not is_lost else noise.WIDE
        if (is_lost or self._ledger.iterations <= noise.DOUBLINGS) and not self.fallback.count:
            return np.clip(wide, sigma, 2 * sigma)
        if progress < noise.EARLY and not self.walls.crossings:
            return np.clip(wide, sigma, noise.widest_step(sigma, max_kl))
        return sigma

    def state(self) -> State:
        return {name: getattr(self, name).state() for name in ("forecast", "fallback", "walls")}

    def restore(self, state: State) -> None:
        for name in ("forecast", "fallback", "walls"):
            getattr(self, name).restore(state[name])
