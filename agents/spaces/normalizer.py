"""The statistics of observations and returns, and the scaling that follows from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from agents.spaces.observations import ObservationLayout, Parts
from agents.spaces.statistics import RunningStatistics, episode_sums
from agents.system.storage import State

_SHARES, _LARGEST_TILE = 10, 1024


class PartScaling(NamedTuple):
    """clip((part - center) * scale, -limit, limit)."""

    center: np.ndarray
    scale: np.ndarray
    limit: np.ndarray


@dataclass(frozen=True)
class Scaling:
    """Turns raw parts into a network's float32 inputs, by statistics that are frozen."""

    parts: tuple[PartScaling, ...]

    _tiles: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)

    def _tiled(self, index: int, shape: tuple[int, ...]) -> Any:
        """A part's centre, scale and bounds. On small batches NumPy is quickest at equal shapes."""
        center, scale, limit = self.parts[index]
        is_small = math.prod(shape) <= _LARGEST_TILE
        terms = [center, scale, -limit, limit]
        terms = [np.broadcast_to(x, shape).copy() for x in terms] if is_small else terms
        result = terms if limit < math.inf else [*terms[:2], None, None]
        return self._tiles.setdefault((index, shape), result) if is_small else result

    def __call__(self, raw: Parts) -> Parts:
        if len(raw) != len(self.parts):
            raise ValueError(f"Expected {len(self.parts)} parts, not {len(raw)}.")
        if len(raw) == 1:
            return (self._scaled(0, raw[0]),)
        return tuple(map(self._scaled, range(len(raw)), raw))

    def _scaled(self, index: int, part: np.ndarray) -> np.ndarray:
        key = (index, part.shape)
        center, scale, low, high = self._tiles.get(key) or self._tiled(*key)
        scaled = part - center
        scaled *= scale
        if high is not None:
            np.minimum(np.maximum(scaled, low, out=scaled), high, out=scaled)
        return np.asarray(scaled, np.float32)


class Normalizer:
    """Normalises observations and rewards. It changes only in the `update_*` methods."""

    def __init__(
        self,
        layout: ObservationLayout,
        norm_obs: bool = True,
        norm_reward: bool = True,
        clip_obs: float | None = 10.0,
        clip_reward: float | None = 10.0,
        gamma: float = 0.99,
        epsilon: float = 1e-8,
    ) -> None:
        self.layout = layout
        self.norm_obs, self.norm_reward = norm_obs, norm_reward
        self.clip_obs, self.clip_reward = clip_obs or math.inf, clip_reward or math.inf
        self.gamma, self.epsilon = gamma, epsilon
        self.features, self.returns = RunningStatistics(layout.features_shape), RunningStatistics()
        self.is_held = False
        self.scaling = self._freeze()

    @property
    def needs_priming(self) -> bool:
        return (self.tracks_features and not self.features.count) or (
            self.norm_reward and not self.returns.count
        )

    @property
    def awaits_reward(self) -> bool:
        """Whether rewards are to be scaled, and all so far were 0."""
        return self.norm_reward and not max(self.returns.high, -self.returns.low) > 0

    @property
    def reward_scale(self) -> float:
        """What rewards are divided by."""
        if not self.norm_reward:
            return 1.0
        # Returns that never varied have no spread to divide by, only a size.
        if self.returns.high <= self.returns.low:
            return abs(float(self.returns.mean)) or 1.0
        return float(self.returns.std(self.epsilon))

    def scale_rewards(self, rewards: np.ndarray) -> np.ndarray:
        if not self.norm_reward:
            return rewards
        return np.clip(rewards / self.reward_scale, -self.clip_reward, self.clip_reward)

    def update_observations(self, observations: Parts) -> None:
        """Merge in raw parts, with any leading axes."""
        if self.tracks_features and not self.is_held:
            self.features.update(observations[0].reshape(-1, *self.layout.features_shape))
            self.scaling = self._freeze()

    def hold_observations(self) -> None:
        """Keep their statistics from here on. A feature that has never varied keeps its scale."""
        self.features.var = np.where(self.features.high > self.features.low, self.features.var, 1)
        self.is_held, self.scaling = True, self._freeze()

    def update_observations_if(
        self, observations: Parts, rng: np.random.Generator, passes: Callable[[], bool]
    ) -> float:
        """Merge in the largest of the shares 1, ½, ... of `[B]` parts after which `passes()`."""
        before, order = self.state(), rng.permutation(len(observations[0]))
        for stride in 2 ** np.arange(_SHARES):
            self.update_observations((observations[0][order[::stride]],))
            if passes():
                return 1 / stride
            self.restore(before)
        return 0.0

    def update_returns(
        self, rewards: np.ndarray, ended: np.ndarray, carried: np.ndarray, valid: Any = ()
    ) -> np.ndarray:
        """Merge in rewards `[T, N]`. Takes and gives the open episodes' discounted returns."""
        if self.norm_reward:
            returns, carried = episode_sums(rewards, ended, carried, self.gamma)
            self.returns.update(returns[valid].ravel())
        return carried

    def state(self) -> State:
        return {
            "obs": self.features.state(),
            "returns": self.returns.state(),
            "norm_obs": self.norm_obs,
            "clip_obs": self.clip_obs,
            "epsilon": self.epsilon,
            "is_held": self.is_held,
        }

    def restore(self, state: State) -> None:
        """Take over statistics, and the settings for observations that weights were fitted to."""
        self.features.restore(state["obs"])
        self.returns.restore(state["returns"])
        self.norm_obs, self.is_held = bool(state["norm_obs"]), bool(state.get("is_held", False))
        self.clip_obs, self.epsilon = float(state["clip_obs"]), float(state["epsilon"])
        self.scaling = self._freeze()

    @property
    def tracks_features(self) -> bool:
        return self.norm_obs and bool(self.layout.measured.any())

    def _freeze(self) -> Scaling:
        layout = self.layout
        parts = [
            PartScaling(*(np.array(x, np.float32) for x in (0, 1 / image.space.high.max(), np.inf)))
            for image in layout.images
        ]
        if layout.features:
            active = layout.measured & self.norm_obs
            center = np.where(active, self.features.mean, 0)
            scale = np.where(active, 1 / self.features.std(self.epsilon), 1)
            limit = self.clip_obs if self.tracks_features else np.inf
            values = (np.array(x, layout.precision) for x in (center, scale, limit))
            parts.insert(0, PartScaling(*values))
        return Scaling(tuple(parts))
