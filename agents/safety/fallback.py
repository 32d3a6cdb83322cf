"""The policy to go back to when a step has gone far over the limit, or a recovery fails."""

import math
from typing import Any

import numpy as np

from agents.safety.cost_ledger import CostEstimate
from agents.system.storage import State, in_order, numbered

PATIENCE = 2  # iterations over the limit: one step that went over, and one recovery that failed
FAR = 1.5  # times the limit: no recovery is tried from there
_ERRORS = 2  # standard errors of J that make a difference real
_SHRINK, _REGROWTH, _LEAST_TRUST = 0.25, 1.1, 1 / 64
_KEPT, _STRIDE = 4, 4  # earlier safe policies, and the iterations between two of them
_PROBATION = 12  # iterations after going back. To go over again within them, it was not far enough


class Fallback:
    """Keeps the latest policy that was measured as safe, or else the cheapest one."""

    def __init__(self) -> None:
        self.count = 0
        self.trust = 1.0  # the share of the trust region that steps may use
        self._policy: State = {}
        self._cost: Any = math.inf
        self._failures = 0
        self._earlier: list[State] = []
        self._calm = 0  # iterations since it last went back

    def observe(
        self, policy: State, cost: CostEstimate, limit: Any, stands_still: bool = False
    ) -> State | None:
        """Take in a policy and its measured cost. Gives the one to go back to, if it is time."""
        noise, self._calm = _ERRORS * cost.error * (limit > 0), self._calm + 1
        is_cheaper = np.any(cost.mean < self._cost) and np.all(cost.mean <= self._cost)
        was_over = np.any(self._cost > limit)
        is_nearer = was_over and np.all(cost.mean <= np.maximum(self._cost, limit))
        is_clear = np.all(cost.mean + noise <= limit)
        is_far = not was_over and np.any(cost.mean > FAR * limit)
        is_again = stands_still or (bool(self.count) and self._calm <= _PROBATION)
        is_due = self._calm % _STRIDE == 0 and (self._calm > _STRIDE or not self.count)
        if is_clear and is_due and not stands_still:
            self._earlier = [*self._earlier, policy][-_KEPT:]
        if is_clear or is_cheaper or is_nearer:
            self._policy, self._cost = policy, cost.mean
        if not is_far and np.all(cost.mean <= np.maximum(limit, self._cost + noise)):
            self._failures, self.trust = 0, min(self.trust * _REGROWTH, 1.0)
            return None
        self._failures += 1
        if self._failures < PATIENCE and not is_far:
            return None
        at_a_wall = np.any((cost.mean > 0) & (limit == 0))  # the step before it is hardly safer
        if at_a_wall and self._calm % _STRIDE == 1 and len(self._earlier) > 1:
            self._earlier.pop()  # that very step
        if (is_again or at_a_wall) and self._earlier:
            self._policy = self._earlier.pop()
        if is_again or np.all(limit > 0):  # at a limit of 0, less noise shortens the steps
            self.trust = max(self.trust * _SHRINK, _LEAST_TRUST)
        self.count, self._calm, self._failures = self.count + 1, 0, 0
        if not self._earlier:
            self._cost = math.inf  # its measurement may have been luck
        return self._policy

    def state(self) -> State:
        counters = {"count": self.count, "failures": self._failures, "calm": self._calm}
        policies = {"policy": self._policy, "earlier": numbered(self._earlier)}
        return {**counters, **policies, "trust": self.trust, "cost": self._cost}

    def restore(self, state: State) -> None:
        self.count, self._failures = int(state["count"]), int(state["failures"])
        self.trust, self._cost = float(state["trust"]), state["cost"]
        self._policy, self._earlier = state.get("policy", {}), in_order(state.get("earlier", {}))
        self._calm = int(state["calm"])
