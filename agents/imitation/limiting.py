"""`max_action_change` for a controller that knows nothing of it."""

from typing import Any

import numpy as np

from agents.acting.controller import Controller
from agents.acting.description import PolicyDescription
from agents.imitation.recording import Driver


def limited_driver(policy: PolicyDescription, driver: Driver | None) -> Driver | None:
    """What the driver would do, or else the controller, as far as the policy's limit allows."""
    limit, actions, held = policy.change_limit, policy.actions, np.zeros(0)
    if not (limit and policy.task.max_action_change):
        return driver

    def drive(observation: Any, mask: Any, label: Any, is_first: bool) -> Any:
        nonlocal held
        held = policy.blank(1)[limit.name] if is_first else held
        wanted = driver(observation, mask, label, is_first) if driver else label
        action, held = limit.apply(held, actions.from_env(wanted)[None], np)
        return actions.to_env(action)[0]

    return drive


class Driven(Controller):
    """A controller whose actions a driver has the last word on."""

    def __init__(self, controller: Controller, driver: Driver) -> None:
        self._controller, self._driver = controller, driver

    def reset(self) -> None:
        self._controller.reset()
        self._is_first = True

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        label, is_first, self._is_first = self._controller(observation, mask), self._is_first, False
        return self._driver(observation, mask, label, is_first)
