"""Gymnasium's vector environments, and EnvPool, which is one."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from agents.envs.five_values import five_values
from agents.envs.spaces import leaves, nest, value_at
from agents.envs.wrapping import set_attributes
from agents.errors import UsageError

_OF_COPIES = (SyncVectorEnv, AsyncVectorEnv)


def reset_mode(env: Any) -> AutoresetMode:
    """How we meet an episode's end. DISABLED means that we reset that copy ourselves."""
    # The attribute comes first, since Gymnasium shares `metadata` between instances.
    stated = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    mode = AutoresetMode(stated or AutoresetMode.NEXT_STEP)
    # These two can reset one copy, which spares the false step. A wrapper would wait for it.
    is_spared = mode is AutoresetMode.NEXT_STEP and type(env) in _OF_COPIES
    return AutoresetMode.DISABLED if is_spared else mode


def row_of(batch: Any, space: Any, index: int) -> Any:
    """One copy's observation."""
    return nest(space, (value_at(batch, path)[index] for path, _ in leaves(space, "observation")))


def info_of(info: Mapping[str, Any], index: int, ended: bool = False) -> dict[str, Any]:
    """One copy's `info`. Where it has already been reset, that of its last step."""
    if ended and "final_info" in info:
        info = info["final_info"]
    return {
        name: value[index]
        for name, value in info.items()
        if isinstance(value, np.ndarray | list) and np.ndim(value) and str(name)[:1] != "_"
        if f"_{name}" not in info or info[f"_{name}"][index]
    }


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
    """A vector environment as a single one, for evaluation and checks. All copies act alike."""

    def __init__(self, vector: VectorEnv[Any, Any, Any]) -> None:
        if getattr(vector.unwrapped, "is_async", False):
            raise UsageError("This EnvPool steps only some of its copies. Leave out batch_size.")
        self.vector, self.metadata, self.render_mode = vector, vector.metadata, vector.render_mode
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space
        self._resets_by_hand = reset_mode(vector) is AutoresetMode.DISABLED

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observations, info = self.vector.reset(seed=seed)
        return row_of(observations, self.observation_space, 0), info_of(info, 0)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        space, count = self.action_space, self.vector.num_envs
        each = (np.stack([value_at(action, path)] * count) for path, _ in leaves(space, "action"))
        batch, reward, terminated, truncated, info = five_values(
            self.vector.step(nest(space, each))
        )
        ended, first = terminated | truncated, row_of(batch, self.observation_space, 0)
        if ended[0] and "final_obs" in info:
            first = info["final_obs"][0]
        elif ended[1:].any() and not ended[0] and self._resets_by_hand:
            self.vector.reset(options={"reset_mask": ended})
        return first, reward[0], bool(terminated[0]), bool(truncated[0]), info_of(info, 0, ended[0])

    def render(self) -> Any:
        frames = self.vector.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.vector.close()


def vector_of(env: gymnasium.Env[Any, Any]) -> Any:
    """The vector environment behind one that `EnvSource` made, or None."""
    return env.unwrapped.vector if isinstance(env.unwrapped, FirstCopy) else None
