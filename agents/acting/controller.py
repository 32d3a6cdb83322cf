"""The user's own rule, `f(observation) -> action`, in the place of a policy."""

from collections.abc import Callable
from typing import Any

from gymnasium import Space

from agents.envs.flat_actions import FlatActions
from agents.errors import UsageError, summary


class BadAction(Exception):
    """The controller failed, and not the environment."""


class Controller:
    """Checks its actions. If it has a method `reset`, that is called before each episode."""

    def __init__(self, function: Callable[[Any], Any], action_space: Space[Any]) -> None:
        self._function, self._actions = function, FlatActions(action_space)

    def __call__(self, observation: Any) -> Any:
        try:
            action = self._function(observation)
        except Exception as error:
            raise BadAction(
                f"The controller failed ({summary(error)}). It must take one observation, and "
                "return one action."
            ) from error
        try:
            return self._actions.member(action)
        except UsageError as error:
            raise BadAction(str(error)) from None

    def reset(self) -> None:
        getattr(self._function, "reset", lambda: None)()
