"""Where an environment keeps its action mask."""

import inspect
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from gymnasium import spaces

from agents.envs.lookup import resolve
from agents.envs.wrapping import layers
from agents.errors import UsageError, suggestion
from agents.spaces.masks import KEY, MaskForm, key_of

METHOD = "action_masks"


class MaskReader:
    """Finds masks by a value of the key `action_mask`."""

    def __init__(self, how: Any, action_space: Any) -> None:
        self.form, self.key = MaskForm(action_space), key_of(how)
        self.takes_method, self._function = how is True, how
        if self.key is None:
            self._function = function = resolve(how) if isinstance(how, str) else how
            parameters = inspect.signature(function).parameters.values()
            needed = [x for x in parameters if x.default is x.empty and x.kind < x.VAR_POSITIONAL]
            if len(needed) == 1 and len(parameters) != 3:
                self._function = lambda env, observation, info: function(env)

    def is_in(self, *holders: Any) -> bool:
        return any(isinstance(x, Mapping) and self.key in x for x in holders)

    def read(self, env: Any, observation: Any, info: Mapping[str, Any]) -> Any:
        """Flat and checked."""
        if self.key is None:
            return self.form.flat(self._function(env, observation, info))
        for holder in (info, observation):
            if isinstance(holder, Mapping) and self.key in holder:
                return self.form.flat(holder[self.key])
        if self.takes_method and (method := mask_method(env)):
            return self.form.flat(method())
        raise self._absent(env, [*info, *(observation if isinstance(observation, Mapping) else ())])

    def _absent(self, env: Any, others: list[Any]) -> UsageError:
        for outer, inner in pairwise(layers(env)):
            if _has_key(inner.observation_space, self.key):
                return UsageError(
                    f"The wrapper {type(outer).__name__} hides the action mask, which is the "
                    f"observation's {self.key!r}. Leave it out: agents read a Dict as it is."
                )
        places = f", or from a method {METHOD}()" if self.takes_method else ""
        return UsageError(
            f"There is no action mask.{suggestion(self.key, map(str, others))} Give one after "
            f"every reset and step, as info[{self.key!r}] or under that key of a Dict "
            f"observation{places}."
        )


def mask_method(env: Any) -> Any:
    return next(filter(None, (getattr(layer, METHOD, None) for layer in layers(env))), None)


def offered_mask(space: Any, info: Mapping[str, Any], has_method: Any) -> str | None:
    """Where `action_mask=True` would find one, given the `info` of a reset."""
    if KEY in info:
        return f"info[{KEY!r}]"
    if _has_key(space, KEY):
        return f"observation[{KEY!r}]"
    return f"{METHOD}()" if has_method else None


def _has_key(space: Any, key: str | None) -> bool:
    return isinstance(space, spaces.Dict) and key in space.spaces
