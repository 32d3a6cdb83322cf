"""The agents' normalisation as a Gymnasium wrapper, for use on its own."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from agents.errors import UsageError
from agents.spaces.nested import nest, value_at
from agents.spaces.normalizer import Normalizer
from agents.spaces.observations import ObservationLayout
from agents.system.storage import FORMAT_VERSION, check_version, read_state, replacing, write_state


class NormalizeWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Standardises observations, and scales rewards by the spread of discounted returns.

    The statistics follow the data while `training` is True. Choices and images pass unchanged.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        norm_obs: bool = True,
        norm_reward: bool = True,
        clip_obs: float | None = 10.0,
        clip_reward: float | None = 10.0,
        gamma: float = 0.99,
        epsilon: float = 1e-8,
    ) -> None:
        super().__init__(env)
        self.training = True
        self._layout = ObservationLayout(env.observation_space)
        self.normalizer = Normalizer(
            self._layout, norm_obs, norm_reward, clip_obs, clip_reward, gamma, epsilon
        )
        self._open_return = np.zeros(1)
        if norm_obs:
            limit = self.normalizer.clip_obs
            self.observation_space = _normalized_space(env.observation_space, self._layout, limit)

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        self._open_return = np.zeros(1)
        return self._observe(observation), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        rewards = np.array(reward, float).reshape(1, 1)
        if not np.isfinite(rewards).all():
            raise UsageError(f"The reward is {reward}. It must be a finite number.")
        observation = self._observe(observation)
        if self.training:
            ended = np.array([[terminated or truncated]], bool)
            self._open_return = self.normalizer.update_returns(rewards, ended, self._open_return)
        scaled = self.normalizer.scale_rewards(rewards).item()
        return observation, scaled, terminated, truncated, info

    def normalize_obs(self, observation: Any) -> Any:
        """An observation as `step` would give it, without changing the statistics."""

        def normalize(value: Any, center: Any, scale: Any) -> np.ndarray:
            limit = self.normalizer.clip_obs
            return np.array(np.clip((value - center) * scale, -limit, limit), np.float32)

        return self._map_measurements(observation, normalize)

    def unnormalize_obs(self, observation: Any) -> Any:
        """The inverse of `normalize_obs`, for values that were not clipped."""
        return self._map_measurements(observation, lambda x, center, scale: x / scale + center)

    def unnormalize_reward(self, reward: Any) -> Any:
        """The raw reward, if the scaled one was not clipped."""
        return reward * self.normalizer.reward_scale

    def get_name(self) -> str:
        """The environment's id, or its class's name if it has none."""
        spec = self.unwrapped.spec
        return spec.id if spec else type(self.unwrapped).__name__

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the statistics to a file, or to env.npz in an existing folder."""
        file = _file_in(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as stream:
            write_state(stream, {"format_version": FORMAT_VERSION, **self.normalizer.state()})

    def load(self, path: str | os.PathLike[str]) -> None:
        """Read statistics that `save` wrote, or those of a model folder."""
        load_statistics(self.normalizer, _file_in(path))

    def _observe(self, observation: Any) -> Any:
        if self.training:
            self.normalizer.update_observations(self._layout.encode(observation))
        return self.normalize_obs(observation)

    def _map_measurements(self, observation: Any, change: Callable[..., np.ndarray]) -> Any:
        if not self.normalizer.norm_obs:
            return observation
        center, scale, _ = self.normalizer.scaling.parts[0]
        values, end = [], 0
        for leaf in self._layout.leaves:
            value = value_at(observation, leaf.path)
            end += 0 if leaf.is_image else leaf.width
            if isinstance(leaf.space, spaces.Box) and not leaf.is_image:
                own = (
                    x.ravel()[end - leaf.width : end].reshape(leaf.space.shape)
                    for x in (center, scale)
                )
                value = change(np.asarray(value), *own)
            values.append(value)
        return nest(self._layout.space, iter(values))


def load_statistics(normalizer: Normalizer, file: Path) -> None:
    """Restore a normaliser from an env.npz."""
    fix = "Use an env.npz that was saved for this observation space."
    state = read_state(file, fix)
    try:
        check_version(int(state["format_version"]), file)
        if state["obs"]["mean"].shape != normalizer.layout.shown.features_shape:
            raise UsageError(
                f"{file} holds statistics of shape {state['obs']['mean'].shape}. {fix}"
            )
        normalizer.restore(state)
    except KeyError as error:
        raise UsageError(f"{file} lacks {error}. {fix}") from None


def _file_in(path: str | os.PathLike[str]) -> Path:
    return Path(path, "env.npz") if Path(path).is_dir() else Path(path)


def _normalized_space(space: Any, layout: ObservationLayout, limit: float) -> Any:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(k, _normalized_space(v, layout, limit)) for k, v in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_normalized_space(child, layout, limit) for child in space.spaces])
    if isinstance(space, spaces.Box) and all(space is not leaf.space for leaf in layout.images):
        return spaces.Box(-limit, limit, space.shape, np.float32)
    return space
