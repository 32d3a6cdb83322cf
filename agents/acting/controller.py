"""The user's own rule, `f(observation) -> action`, in the place of a policy."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gymnasium import Space

from agents.errors import ControllerFailed, UsageError, summary
from agents.spaces.actions import FlatActions
from agents.spaces.nested import brief


def takes_mask(function: Any, always: bool = False) -> bool:
    """With `always`, whether it cannot do without."""
    with suppress(TypeError, ValueError, KeyError):  # built-in functions have no signature
        default = inspect.signature(function).parameters["mask"].default
        return not always or default is inspect.Parameter.empty
    return False


class Controller:
    """Checks its actions. If it has a method `reset`, that is called before each episode.

    If it has a parameter `mask`, that gets the flat action mask.
    """

    def __init__(self, function: Callable[[Any], Any], action_space: Space[Any]) -> None:
        self._function, self._actions = function, FlatActions(action_space)
        self.needs_mask = takes_mask(function)

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        try:
            given = {"mask": mask} if self.needs_mask and mask is not None else {}
            action = self._function(observation, **given)
        except Exception as error:
            raise ControllerFailed(
                f"The controller failed ({summary(error)}). It must take one observation, and "
                "return one action."
            ) from error
        try:
            action = self._actions.member(action)
        except UsageError as error:
            raise ControllerFailed(str(error)) from None
        chosen = self._actions.from_env(action)[None]
        if mask is not None and not self._actions.allowed(mask[None], chosen)[0]:
            raise ControllerFailed(
                f"The controller's action {brief(action)} is forbidden by the mask {brief(mask)}. "
                "Give it a parameter named mask."
            )
        return action

    def reset(self) -> None:
        getattr(self._function, "reset", lambda: None)()
