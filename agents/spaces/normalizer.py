"""The statistics of observations and returns, and the scaling that follows from them."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from agents.spaces.observations import ObservationLayout, Parts
from agents.spaces.statistics import RunningStatistics, episode_sums
from agents.system.storage import State

_SHARES, _LARGEST_TILE = 10, 1024
LARGEST_RETURN = 5  # in scaled reward, when rewards are centred (arXiv 2502.15280)
ROUNDING = 1e-6  # centred returns under this share of the centre are rounding error


class PartScaling(NamedTuple):
    """clip((part - center) * scale, -limit, limit)."""

    center: np.ndarray
    scale: np.ndarray
    limit: np.ndarray


class SetScaling(PartScaling):
    """The same for each real row of a set. The others stay zero."""


@dataclass(frozen=True)
class Scaling:
    """Turns raw parts into a network's float32 inputs, by statistics that are frozen."""

    parts: tuple[PartScaling, ...]
    view: Callable[[Parts], Parts] | None = None  # takes out what these statistics are not of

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
        raw = self.view(raw) if self.view else raw
        if len(raw) != len(self.parts):
            raise ValueError(f"Expected {len(self.parts)} parts, not {len(raw)}.")
        if len(raw) == 1:
            return (self._scaled(0, raw[0]),)
        return tuple(map(self._scaled, range(len(raw)), raw))

    def quick(self, like: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """The same for a lone part of this shape. Its result lasts until the next call."""
        if self.view:
            return lambda part: self((part,))[0]
        center, scale, low, high = self._tiled(0, like.shape)
        out, result = like - center, np.empty(like.shape, np.float32)
        subtract, multiply, maximum, minimum = np.subtract, np.multiply, np.maximum, np.minimum

        def scaled(part: np.ndarray) -> np.ndarray:
            maximum(multiply(subtract(part, center, out), scale, out), low, out=out)
            return minimum(out, high, out=result, casting="same_kind")

        return partial(self._scaled, 0) if high is None else scaled

    def _scaled(self, index: int, part: np.ndarray) -> np.ndarray:
        key = (index, part.shape)
        center, scale, low, high = self._tiles.get(key) or self._tiled(*key)
        scaled = part - center
        scaled *= scale
        if high is not None:
            np.minimum(np.maximum(scaled, low, out=scaled), high, out=scaled)
        if type(self.parts[index]) is SetScaling:
            scaled *= part[..., -1:]
            scaled[..., -1] = part[..., -1]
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
        centers: bool = False,
        discount: float = 0.99,
    ) -> None:
        """`gamma` discounts the returns that give the scale, and `discount` a critic's values."""
        self.layout = layout
        self.norm_obs, self.norm_reward = norm_obs, norm_reward
        self.clip_obs, self.clip_reward = clip_obs or math.inf, clip_reward or math.inf
        self.gamma, self.epsilon = gamma, epsilon
        self.features, self.returns = RunningStatistics(layout.features_shape), RunningStatistics()
        self.items = [RunningStatistics(x.space.shape[1:]) for x, _ in layout.set_leaves]
        self.centers, self.discount = centers, discount
        self.totals = np.zeros(3)  # of rewards, steps and terminations
        self.is_held = False
        self.scaling = self._freeze()

    @property
    def needs_priming(self) -> bool:
        return (self.tracks_features and not self.features.count) or (
            self.norm_reward and not self.returns.count
        )

    @property
    def merges_first(self) -> bool:
        """Whether rewards must enter the statistics before they are learned from.

        So they must while all so far were 0, and where the scale is to hold the largest of them.
        """
        has_scale = max(self.returns.high, -self.returns.low) > 0
        return self.norm_reward and (self.centers or not has_scale)

    @property
    def value_center(self) -> float:
        """The one value of all states that fits the rewards best: c = mean(r + γ c goes_on)."""
        if not (self.centers and self.norm_reward):
            return 0.0
        rewards, steps, terminations = self.totals
        fading = steps - self.discount * (steps - terminations)
        return float(rewards / fading) if fading else 0.0

    @property
    def reward_scale(self) -> float:
        """What rewards are divided by."""
        returns = self.returns
        if not self.norm_reward:
            return 1.0
        if self.centers and returns.count:
            # A rare reward adds little to the spread, and would be clipped.
            largest = max(returns.high, -returns.low) / LARGEST_RETURN
            least = ROUNDING * abs(self.value_center)
            return float(max(np.sqrt(returns.var), largest, least)) or 1.0
        # Returns that never varied have no spread to divide by, only a size.
        if returns.high <= returns.low:
            return abs(float(returns.mean)) or 1.0
        return float(returns.std(self.epsilon))

    def scale_rewards(self, rewards: np.ndarray, terminated: Any = False) -> np.ndarray:
        if not self.norm_reward:
            return rewards
        scaled = self._centered(rewards, terminated) / self.reward_scale
        return np.clip(scaled, -self.clip_reward, self.clip_reward)

    def raw_values(self, values: np.ndarray) -> np.ndarray:
        """A critic's values in the environment's own reward."""
        return self.value_center + self.reward_scale * values

    def update_observations(self, observations: Parts) -> None:
        """Merge in raw parts, with any leading axes."""
        if self.tracks_features and not self.is_held:
            layout, first = self.layout, observations[0]
            count = first.size // math.prod(layout.shapes[0])
            rows = first if layout.features else np.zeros(0)
            self.features.update(rows.reshape(count, *layout.features_shape))
            for index, statistics in enumerate(self.items):
                part = observations[layout.set_part(index)]
                if len(real := part[part[..., -1] > 0]):
                    statistics.update(real[:, :-1])
            self.scaling = self._freeze()

    def hold_observations(self) -> None:
        """Keep their statistics from here on. A feature that has never varied keeps its scale."""
        for each in (self.features, *self.items):
            each.var = np.where(each.high > each.low, each.var, 1)
        self.is_held, self.scaling = True, self._freeze()

    def update_observations_if(
        self, observations: Parts, rng: np.random.Generator, passes: Callable[[], bool]
    ) -> float:
        """Merge in the largest of the shares 1, ½, ... of `[B]` parts after which `passes()`."""
        before, order = self.state(), rng.permutation(len(observations[0]))
        for stride in 2 ** np.arange(_SHARES):
            self.update_observations(tuple(part[order[::stride]] for part in observations))
            if passes():
                return 1 / stride
            self.restore(before)
        return 0.0

    def update_returns(
        self,
        rewards: np.ndarray,
        ended: np.ndarray,
        carried: np.ndarray,
        valid: Any = (),
        terminated: Any = False,
    ) -> np.ndarray:
        """Merge in rewards `[T, N]`. Takes and gives the open episodes' discounted returns."""
        if not self.norm_reward:
            return carried
        if self.centers:
            ends = np.broadcast_to(terminated, rewards.shape)[valid]
            self.totals = np.add(self.totals, [rewards[valid].sum(), ends.size, ends.sum()])
            rewards = self._centered(rewards, terminated) * (isinstance(valid, tuple) or valid)
        returns, carried = episode_sums(rewards, ended, carried, self.gamma)
        self.returns.update(returns[valid].ravel())
        return carried

    @property
    def actor_scaling(self) -> Scaling:
        """For the actor's inputs, from parts with or without the features of `critic_only`."""
        if not (view := self.layout.for_actor):
            return self.scaling
        return Scaling(self.shown().scaling.parts, view)

    def shown(self) -> "Normalizer":
        """That of the layout without `critic_only`."""
        if not self.layout.critic_only:
            return self
        shown = Normalizer(self.layout.shown)
        shown.restore(self.model_state())
        return shown

    def model_state(self) -> State:
        """`state`, with the statistics of `critic_only` apart, where a policy passes them over."""
        state, width = self.state(), self.layout.shown.measured.size
        if not self.layout.critic_only:
            return state
        moments = {name: x for name, x in self.features.state().items() if name != "count"}
        hidden = {name: x[width:] for name, x in moments.items()}
        shown = {
            name: x[:width].reshape(self.layout.shown.features_shape) for name, x in moments.items()
        }
        return state | {"obs": state["obs"] | shown, "critic_obs": hidden}

    def copy(self) -> "Normalizer":
        """One that later updates leave as it is."""
        twin = copy.copy(self)
        twin.features, twin.returns = copy.copy(self.features), copy.copy(self.returns)
        twin.items = list(map(copy.copy, self.items))
        return twin

    def moments(self) -> State:
        """The statistics of observations, as a flat dict."""
        of_sets = enumerate(x.state() for x in self.items)
        return self.features.state() | {f"set{i}_{k}": x[k] for i, x in of_sets for k in x}

    def state(self) -> State:
        return {
            "obs": self.moments(),
            "returns": self.returns.state(),
            "centers": self.centers,
            "totals": self.totals,
            "norm_obs": self.norm_obs,
            "clip_obs": self.clip_obs,
            "epsilon": self.epsilon,
            "is_held": self.is_held,
        }

    def restore(self, state: State) -> None:
        """Take over statistics, and the settings that weights were fitted to."""
        hidden = state.get("critic_obs", {}) if self.layout.critic_only else {}
        joined = {name: np.append(state["obs"][name], x) for name, x in hidden.items()}
        self.features.restore(state["obs"] | joined)
        for index, each in enumerate(self.items):
            each.restore({name: state["obs"][f"set{index}_{name}"] for name in each.state()})
        self.returns.restore(state["returns"])
        self.centers = bool(state.get("centers", False))
        self.totals = np.asarray(state.get("totals", np.zeros(3)), float).reshape(3)
        self.norm_obs, self.is_held = bool(state["norm_obs"]), bool(state.get("is_held", False))
        self.clip_obs, self.epsilon = float(state["clip_obs"]), float(state["epsilon"])
        self.scaling = self._freeze()

    @property
    def tracks_features(self) -> bool:
        return self.norm_obs and bool(self.layout.measured.any() or self.items)

    def _centered(self, rewards: np.ndarray, terminated: Any) -> np.ndarray:
        """Every value falls by the centre, so the best policy stays, also where episodes end."""
        if not self.centers:
            return rewards
        return rewards - self.value_center * np.where(terminated, 1, 1 - self.discount)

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
            limit = self.clip_obs if active.any() else np.inf
            values = (np.array(x, layout.precision) for x in (center, scale, limit))
            parts.insert(0, PartScaling(*values))
        for each in self.items:
            center, scale = np.append(each.mean, 0), np.append(1 / each.std(self.epsilon), 1)
            terms = (
                (center, scale, self.clip_obs) if self.norm_obs else (0 * center, scale**0, np.inf)
            )
            parts.append(SetScaling(*(np.array(x, layout.precision) for x in terms)))
        return Scaling(tuple(parts))
