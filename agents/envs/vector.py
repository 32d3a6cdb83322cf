"""Gymnasium's vector environments, and EnvPool, which is one."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from agents.envs.five_values import five_values
from agents.envs.wrapping import call, set_attributes
from agents.errors import UsageError
from agents.spaces.actions import FlatActions
from agents.spaces.nested import leaves, nest, value_at

_OF_COPIES = (SyncVectorEnv, AsyncVectorEnv)


class CopyFailed(UsageError):
    """A fault of one copy."""

    def __init__(self, index: int, error: Exception) -> None:
        super().__init__(str(error))
        self.index = index


def reset_mode(env: Any) -> AutoresetMode:
    """How we meet an episode's end. DISABLED means that we reset that copy ourselves."""
    # The attribute comes first, since Gymnasium shares `metadata` between instances.
    stated = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    mode = AutoresetMode(stated or AutoresetMode.NEXT_STEP)
    # These two can reset one copy, which spares the false step. A wrapper would wait for it.
    is_spared = mode is AutoresetMode.NEXT_STEP and type(env) in _OF_COPIES
    is_spared &= getattr(env, "shared_memory", True)  # or its worker resets once more
    return AutoresetMode.DISABLED if is_spared else mode


def row_of(batch: Any, space: Any, index: int) -> Any:
    """One copy's observation."""
    return nest(space, (value_at(batch, path)[index] for path, _ in leaves(space, "observation")))


def info_of(info: Mapping[str, Any], index: int, ended: bool = False) -> dict[str, Any]:
    """One copy's `info`. Where it has already been reset, that of its last step."""
    if ended and "final_info" in info:
        info = info["final_info"]
    return {
        name: info_of(value, index) if isinstance(value, Mapping) else value[index]
        for name, value in info.items()
        if str(name)[:1] != "_"
        and _has_row(value, index, is_marked=f"_{name}" in info or name == "cost")
        if f"_{name}" not in info or info[f"_{name}"][index]
    }


def _has_row(value: Any, index: int, is_marked: bool) -> bool:
    """A simulator's own `info` may also hold what is not about any one copy."""
    if isinstance(value, Mapping):
        return is_marked
    return (isinstance(value, list) or bool(getattr(value, "shape", None))) and index < len(value)


def call_copies(env: Any, name: str, arguments: Any, keywords: Any) -> list[Any]:
    """An answer from each copy, or else one from the vector environment or a wrapper of it."""
    inner = env.unwrapped
    # Asked first, because an error in an AsyncVectorEnv's worker ends that process.
    if isinstance(inner, _OF_COPIES) and all(inner.call("has_wrapper_attr", name)):
        return list(inner.call(name, *arguments, **keywords))
    if name == "set_wrapper_attr":
        set_attributes(env, {arguments[0]: [*arguments, *keywords.values()][1]})
        return [True]
    return [call(env, name, arguments, keywords)]


def set_vector_attributes(env: Any, values: Mapping[str, Any]) -> None:
    """On the vector environment or a wrapper of it, or else on each of the copies inside."""
    for name, value in values.items():
        try:
            set_attributes(env, {name: value})
        except UsageError:
            inner = env.unwrapped
            if not (isinstance(inner, _OF_COPIES) and all(inner.call("has_wrapper_attr", name))):
                raise
            inner.set_attr(name, [value] * inner.num_envs)


class FirstCopy(gymnasium.Env[Any, Any]):
    """A vector environment as a single one, for evaluation and checks. All copies act alike.

    With `masks`, the others take the first action that they are allowed.
    """

    masks: Any = None  # `CopyMasks`

    def __init__(self, vector: VectorEnv[Any, Any, Any]) -> None:
        if getattr(vector.unwrapped, "is_async", False):
            raise UsageError("This EnvPool steps only some of its copies. Leave out batch_size.")
        self.vector, self.metadata, self.render_mode = vector, vector.metadata, vector.render_mode
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space
        self._actions = FlatActions(self.action_space, scale_actions=False)
        self._resets_by_hand = reset_mode(vector) is AutoresetMode.DISABLED

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observations, info = self.vector.reset(seed=seed)
        self._read_masks(observations, info, np.ones(self.vector.num_envs, bool))
        return row_of(observations, self.observation_space, 0), info_of(info, 0)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        actions = self._actions.from_env(action)[None].repeat(self.vector.num_envs, 0)
        if self.masks:
            actions[1:] = self._actions.first_allowed(self.masks.values[1:])
        result = self.vector.step(self._actions.to_vector_env(actions))
        batch, reward, terminated, truncated, info = five_values(result)
        ended = np.logical_or(terminated, truncated)
        first = row_of(batch, self.observation_space, 0)
        self._read_masks(batch, info, ~ended | ("final_obs" in info))
        if ended[0] and "final_obs" in info:
            first = info["final_obs"][0]
        elif ended[1:].any() and not ended[0] and self._resets_by_hand:
            self._read_masks(*self.vector.reset(options={"reset_mask": ended.copy()}), ended)
        return first, reward[0], bool(terminated[0]), bool(truncated[0]), info_of(info, 0, ended[0])

    def render(self) -> Any:
        frames = self.vector.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.vector.close()

    def _read_masks(self, observations: Any, info: Any, rows: np.ndarray) -> None:
        if self.masks:
            self.masks.update(observations, info, rows)


def vector_of(env: gymnasium.Env[Any, Any]) -> Any:
    """The vector environment behind one that `EnvSource` made, or None."""
    return env.unwrapped.vector if isinstance(env.unwrapped, FirstCopy) else None
