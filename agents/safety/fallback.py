"""The policy to go back to when steps that should lower the cost do not."""

import math
from typing import Any

import numpy as np

from agents.safety.cost_ledger import CostEstimate
from agents.system.storage import State

PATIENCE = 2  # iterations over the limit: one step that went over, and one recovery that failed
_ERRORS = 2  # standard errors of J that make a difference real
_SHRINK, _REGROWTH, _LEAST_TRUST = 0.25, 1.05, 1 / 64


class Fallback:
    """Keeps the latest policy that was measured as safe, or else the cheapest one."""

    def __init__(self) -> None:
        self.count = 0
        self.trust = 1.0  # the share of the trust region that steps may use
        self._policy: State = {}
        self._cost: Any = math.inf
        self._failures = 0

    def observe(self, policy: State, cost: CostEstimate, limit: Any) -> State | None:
        """Take in a policy and its measured cost. Gives the one to go back to, if it is time."""
        noise = _ERRORS * cost.error
        is_cheaper = np.any(cost.mean < self._cost) and np.all(cost.mean <= self._cost)
        was_over = np.any(self._cost > limit)
        is_nearer = was_over and np.all(cost.mean <= np.maximum(self._cost, limit))
        if np.all(cost.mean + noise <= limit) or is_cheaper or is_nearer:
            self._policy, self._cost = policy, cost.mean
        if np.all(cost.mean <= np.maximum(limit, self._cost + noise)):
            self._failures, self.trust = 0, min(self.trust * _REGROWTH, 1.0)
            return None
        self._failures += 1
        if self._failures < PATIENCE:
            return None
        self.count += 1
        self.trust = max(self.trust * _SHRINK, _LEAST_TRUST)
        self._cost, self._failures = math.inf, 0  # its measurement may have been luck
        return self._policy

    def state(self) -> State:
        counters = {"count": self.count, "failures": self._failures}
        return {**counters, "trust": self.trust, "cost": self._cost, "policy": self._policy}

    def restore(self, state: State) -> None:
        self.count, self._failures = int(state["count"]), int(state["failures"])
        self.trust, self._cost = float(state["trust"]), state["cost"]
        self._policy = state.get("policy", {})
