"""Wrappers that give an environment a cost, for the safe agents."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium

from agents.envs.info import finite_number
from agents.errors import UsageError


class CostWrapper(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Adds `cost(observation, action, info)` to each step's `info["cost"]`.

    The observation and the info are those that the action led to. True counts as 1.
    """

    def __init__(
        self, env: gymnasium.Env[Any, Any], cost: Callable[[Any, Any, dict[str, Any]], Any]
    ) -> None:
        try:
            inspect.signature(cost).bind("observation", "action", "info")
        except TypeError:
            raise UsageError(
                "CostWrapper needs a function of (observation, action, info), such as: "
                "lambda observation, action, info: abs(observation[0]) > 1"
            ) from None
        gymnasium.utils.RecordConstructorArgs.__init__(self, cost=cost, _disable_deepcopy=True)
        super().__init__(env)
        self._cost = cost

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        result: Any = self.env.step(action)
        observation, reward, *sixth, terminated, truncated, info = result
        own = finite_number("cost", sixth[0] if sixth else info.get("cost", 0.0))
        added = finite_number("cost", self._cost(observation, action, info))
        return observation, reward, terminated, truncated, {**info, "cost": own + added}


class VelocityLimit(CostWrapper):
    """A cost of 1 on each step whose `info["x_velocity"]` is above the threshold."""

    def __init__(self, env: gymnasium.Env[Any, Any], threshold: float) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, threshold=threshold)
        super().__init__(env, self._is_too_fast)
        self.threshold = finite_number("threshold", threshold)

    def _is_too_fast(self, observation: Any, action: Any, info: dict[str, Any]) -> bool:
        if "x_velocity" not in info:
            raise UsageError(
                'VelocityLimit needs info["x_velocity"], which Gymnasium\'s walking robots '
                "report. For another cost, use agents.envs.CostWrapper."
            )
        return bool(finite_number("x_velocity", info["x_velocity"]) > self.threshold)
