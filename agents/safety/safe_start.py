"""`safe_start`: a clone of a controller, made without ever letting the clone act."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from agents.acting.actions import ActionLayout
from agents.acting.controller import Controller
from agents.config.keys import Kind
from agents.errors import ControllerFailed, summary
from agents.imitation.cloning import Cloning

SHOWN_STEPS = 10_000

policy_source = Kind(
    "a saved model's folder, or a function f(observation) -> action",
    lambda value: isinstance(value, str | os.PathLike) or type(value) is int or callable(value),
    lambda value: value if callable(value) else str(value),
)


def imitate(
    function: Callable[[Any], Any],
    cloning: Cloning,
    actions: ActionLayout,
    sigma: Any,
    rng: np.random.Generator,
) -> None:
    """Learn what it does in the states that it reaches under the noise of training."""

    def with_noise(observation: Any, mask: Any, label: Any, is_first: bool) -> Any:
        return actions.to_env(actions.from_env(label) + actions.draw_noise(rng, 1, sigma))[0]

    cloning.learn(cloning.ask(_Clipped(function, actions), SHOWN_STEPS, with_noise))


class _Clipped(Controller):
    """An action past the bounds counts as the environment would feel it."""

    def __init__(self, function: Callable[[Any], Any], actions: ActionLayout) -> None:
        super().__init__(function, actions.space)
        self._actions = actions

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        try:
            action = self._function(observation)
            flat = self._actions.from_env(action)
            if np.size(action) not in (1, len(flat)) or not np.isfinite(flat).all():
                raise ValueError(f"it gave {action!r}")
        except Exception as error:
            raise ControllerFailed(
                f"safe_start failed ({summary(error)}). It must take one observation, and return "
                f"one action of {self._actions.space}."
            ) from None
        return self._actions.to_env(flat[None])[0]
