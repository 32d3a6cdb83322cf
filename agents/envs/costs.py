"""Wrappers that give an environment a cost, for the safe agents."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium

from agents.envs.info import finite_number
from agents.errors import UsageError


class CostWrapper(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Adds `cost(observation, action, info)` to each step's `info["cost"]`.

    The observation and the info are those that the action led to. True counts as 1. A dict gives
    several costs by name.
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
        cost = _finite(self._cost(observation, action, info))
        if sixth or "cost" in info:
            cost = _added(_finite(sixth[0] if sixth else info["cost"]), cost)
        return observation, reward, terminated, truncated, {**info, "cost": cost}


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


def _finite(cost: Any) -> Any:
    if isinstance(cost, Mapping):
        return {name: finite_number(f"cost {name!r}", each) for name, each in cost.items()}
    return finite_number("cost", float(cost) if type(cost) is bool else cost)


def _added(own: Any, added: Any) -> Any:
    if isinstance(own, dict) != isinstance(added, dict):
        raise UsageError(
            f"CostWrapper cannot add {added} to the environment's cost {own}. Give both names, "
            "or neither."
        )
    if isinstance(own, dict):
        return own | {name: own.get(name, 0.0) + each for name, each in added.items()}
    return own + added
