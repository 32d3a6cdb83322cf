"""Action masks: where an environment keeps one, and the forms in which people write it.

Ours is flat: a bool for each option of each choice, in the order of the action space.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces

from agents.envs.five_values import FiveValues
from agents.envs.info import Tallied
from agents.envs.lookup import resolve
from agents.envs.wrapping import layers
from agents.errors import UsageError, suggestion
from agents.spaces.actions import FlatActions
from agents.spaces.nested import brief, choices, leaves, value_at

KEY, METHOD = "action_mask", "action_masks"
_MOST_SEEN = 20_000  # values


class MaskForm:
    """Checks and flattens the masks of one action space."""

    def __init__(self, space: Space[Any]) -> None:
        self._space, self._paths, counts = space, [], []
        for path, leaf in leaves(space, "action"):
            if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
                self._paths.append(path)
                counts += choices(leaf)[1].tolist()
        if not counts:
            raise UsageError(
                f"action_mask needs Discrete or MultiDiscrete actions, and {space} has none."
            )
        self.size, self._counts = sum(counts), counts
        self._firsts = np.cumsum([0, *counts[:-1]])
        self._seen: dict[Any, np.ndarray] = {}

    def flat(self, mask: Any) -> np.ndarray:
        """A read-only array `[size]` that allows something in every choice."""
        given = mask
        if type(mask) is not np.ndarray or mask.shape != (self.size,) or mask.dtype == object:
            mask = self._joined(mask)
        # Most environments have few masks, and a check takes as long as a step of theirs.
        if (allowed := self._seen.get(key := (mask.dtype, mask.tobytes()))) is None:
            allowed = self._checked(mask, given)
            allowed.flags.writeable = False
            if len(self._seen) * self.size < _MOST_SEEN:
                self._seen[key] = allowed
        return allowed

    def batch(self, masks: np.ndarray) -> np.ndarray:
        """Flat masks `[B, size]`, checked all at once."""
        return self._checked(masks, masks)

    def rows(self, masks: Any, count: int, is_nest: bool = False) -> list[Any]:
        """Each row's mask. A tuple has one for each, as `VectorEnv.call` does, or `is_nest`."""
        with suppress(LookupError, TypeError):
            if is_nest or isinstance(masks, Mapping):
                return [_row(masks, index) for index in range(count)]
            if len(masks) == count:
                return list(masks)
        raise UsageError(f"{count} observations need {count} masks, not {brief(masks)}.")

    def or_anything(self, mask: Any) -> np.ndarray:
        """As `flat`, but a mask that is all zero allows everything."""
        joined = self._joined(mask)
        is_empty = joined.dtype.kind in "biuf" and not joined.any()
        return np.ones(self.size, bool) if is_empty else self.flat(joined)

    def _checked(self, mask: np.ndarray, given: Any) -> np.ndarray:
        allowed = mask.astype(bool) if mask.dtype.kind in "biuf" else None
        if allowed is None or (mask.dtype != bool and np.count_nonzero(allowed != mask)):
            raise UsageError(
                f"The action mask {brief(given)} must hold only 0 and 1, or False and True."
            )
        some = np.logical_or.reduceat(allowed, self._firsts, axis=-1)
        if np.count_nonzero(some) < some.size:
            where = " in one of the choices" * (len(self._counts) > 1)
            raise UsageError(
                f"The action mask {brief(given)} allows nothing{where}, though an action is due. "
                "End the episode there, or allow an action that waits."
            )
        return allowed

    def _joined(self, mask: Any) -> np.ndarray:
        try:
            is_nested = isinstance(mask, Mapping) or (
                isinstance(self._space, spaces.Tuple)
                and len(mask) == len(self._space)
                and not all(map(np.isscalar, mask))
            )
            pieces = _pieces([value_at(mask, path) for path in self._paths] if is_nested else mask)
            sizes = [len(piece) for piece in pieces]
        except (LookupError, TypeError, ValueError):
            sizes = []
        # Pieces may not end inside a choice, unless they are single values.
        is_aligned = set(np.cumsum(sizes[:-1])) <= set(self._firsts) or set(sizes) == {1}
        if sum(sizes) != self.size or not is_aligned:
            each = f", flat or as arrays of {self._counts}" * (len(self._counts) > 1)
            raise UsageError(
                f"The action mask {brief(mask)} does not fit {self._space}. "
                f"It must have {self.size} values{each}."
            )
        joined = np.concatenate(pieces)
        return joined.astype(str) if joined.dtype.kind == "O" else joined


def _pieces(mask: Any) -> list[np.ndarray]:
    is_list = isinstance(mask, list | tuple) or str(getattr(mask, "dtype", "")) == "object"
    if is_list and not all(map(np.isscalar, mask)):
        return [piece for each in mask for piece in _pieces(each)]
    return [np.ravel(list(mask) if is_list else mask)]


def _row(nest: Any, index: int) -> Any:
    if isinstance(nest, Mapping):
        return {name: _row(x, index) for name, x in nest.items() if x is not None}
    return tuple(_row(each, index) for each in nest) if isinstance(nest, tuple) else nest[index]


def key_of(how: Any) -> str | None:
    """The key of `info` or of the observation that a value of `action_mask` names."""
    return KEY if how is True else how if isinstance(how, str) and ":" not in how else None


def found_mask(how: Any, env: Any, observation: Any, info: Mapping[str, Any]) -> Any:
    """The mask as the environment wrote it."""
    if (key := key_of(how)) is None:
        return how(env, observation, info)
    for holder in (info, observation):
        if isinstance(holder, Mapping) and key in holder:
            return holder[key]
    for layer in layers(env) if how is True else ():
        if method := getattr(layer, METHOD, None):
            return method()
    others = [*info, *(observation if isinstance(observation, Mapping) else ())]
    places = f", or from a method {METHOD}()" * (how is True)
    raise UsageError(
        f"There is no action mask.{suggestion(key, map(str, others))} Give one after every reset "
        f"and step, as info[{key!r}] or under that key of a Dict observation{places}."
    )


def offered_mask(env: gymnasium.Env[Any, Any], info: Mapping[str, Any]) -> str | None:
    """Where `action_mask=True` would find one, given the `info` of a reset."""
    if KEY in info:
        return f"info[{KEY!r}]"
    if isinstance(env.observation_space, spaces.Dict) and KEY in env.observation_space.spaces:
        return f"observation[{KEY!r}]"
    return f"{METHOD}()" if any(getattr(x, METHOD, None) for x in layers(env)) else None


class Masking(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Reads the mask only when asked, so that a last observation's may be empty or absent."""

    def __init__(self, env: gymnasium.Env[Any, Any], how: Any) -> None:
        super().__init__(env)
        self._how = resolve(how) if isinstance(how, str) and ":" in how else how
        self._form, self._actions = MaskForm(env.action_space), FlatActions(env.action_space)
        self._theirs = next(x for x in layers(env) if not isinstance(x, FiveValues | Tallied))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._latest: Any = self.env.reset(seed=seed, options=options)
        return self._latest

    def step(self, action: Any) -> Any:
        self._latest = result = self.env.step(action)
        return result

    def present_mask(self) -> np.ndarray:
        latest = self._latest
        return self._form.flat(found_mask(self._how, self._theirs, latest[0], latest[-1]))

    def mask_or_nothing(self) -> np.ndarray:
        """For an observation that nobody may act on, which need not have a mask."""
        try:
            return self.present_mask()
        except Exception:  # where an action is due, `present_mask` is asked again
            return np.zeros(self._form.size, bool)

    def an_allowed_action(self) -> Any:
        return self._actions.to_env(self._actions.first_allowed(self.present_mask()[None]))[0]


def masking_of(env: Any) -> Masking | None:
    return next((layer for layer in layers(env) if isinstance(layer, Masking)), None)
