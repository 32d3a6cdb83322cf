"""Any action space as flat arrays.

An actor gives *scores* `[..., K]`: a mean for each continuous dimension, and a logit for each
option of a choice and for each switch. An *action* `[..., A]` is what was picked from them: the
continuous value before scaling and clipping, the option's index, or 0 or 1.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from agents.envs.spaces import choices, leaves, nest
from agents.errors import UsageError

# Environments often write "no bound" as the largest float.
_NO_BOUND = 1e30
MAX_SCORES = 100_000


@dataclass(frozen=True)
class Head:
    """The columns that one distribution covers."""

    kind: Literal["continuous", "choice", "binary"]
    scores: slice
    actions: slice


class ActionLayout:
    """How an action space maps to scores and actions."""

    def __init__(self, space: Space[Any], scale_actions: bool = True) -> None:
        self.space, self.scale_actions = space, scale_actions
        self.heads: list[Head] = []
        self.score_size = self.action_size = 0
        self._leaves: list[tuple[Any, slice]] = []
        columns = []
        for _, leaf in leaves(space, "action"):
            first = self.action_size
            self._add_heads(leaf)
            self._leaves.append((leaf, slice(first, self.action_size)))
            columns.append(_columns(leaf, scale_actions))
        if not 0 < self.score_size <= MAX_SCORES:
            raise UsageError(
                f"The action space {space} needs {self.score_size:,} outputs; 1 to "
                f"{MAX_SCORES:,} are supported. Wrap the environment to change it."
            )
        # The environment gets clip(action * scale + shift, low, high). Each is [A].
        self.scale, self.shift, self.low, self.high = np.concatenate(columns, axis=1)
        self.continuous_scores = self._columns_of("continuous", "scores")
        self.continuous_actions = self._columns_of("continuous", "actions")
        self.is_continuous = len(self.continuous_scores) == self.score_size
        boxes = [leaf for leaf, _ in self._leaves if isinstance(leaf, spaces.Box)]
        self.is_bounded = all(float(np.abs([b.low, b.high]).max()) < _NO_BOUND for b in boxes)
        # Most robots take a float32 vector in [−1, 1], which spares each step four NumPy calls.
        is_vector = isinstance(space, spaces.Box) and space.shape == (self.action_size,)
        is_unscaled = bool((self.scale == 1).all()) and not self.shift.any()
        self._only_clips = is_vector and space.dtype == np.float32 and is_unscaled
        scale = np.where(self.scale > 0, self.scale, 1)
        # The bounds in the actor's units.
        self.limits = tuple(np.float32((x - self.shift) / scale) for x in (self.low, self.high))
        self._bounds = tuple(side[None].astype(np.float32) for side in (self.low, self.high))

    def require_bounded_box(self, agent: str) -> None:
        """Refuse a space that a deterministic tanh actor cannot cover."""
        if not (self.is_continuous and self.is_bounded):
            fault = "unbounded" if self.is_continuous else "discrete"
            raise UsageError(
                f"{agent} needs continuous actions with finite bounds, but {self.space} is "
                f"{fault}. PPO, TRPO and PPO-Lagrangian fit it."
            )

    def choose(self, scores: np.ndarray) -> np.ndarray:
        """The likeliest action for scores `[B, K]`; with `draw_noise` added first, a sample."""
        if self.is_continuous:
            return scores
        actions = np.empty((len(scores), self.action_size), np.float32)
        for head in self.heads:
            own = scores[:, head.scores]
            if head.kind == "choice":
                own = own.argmax(axis=1, keepdims=True)
            actions[:, head.actions] = own > 0 if head.kind == "binary" else own
        return actions

    def draw_noise(self, rng: np.random.Generator, count: int, std: Any) -> np.ndarray:
        """`[count, K]` noise that turns `choose` into sampling from the scores' distribution."""
        noise = np.empty((count, self.score_size), np.float32)
        normal = rng.standard_normal((count, len(self.continuous_scores)), np.float32)
        noise[:, self.continuous_scores] = normal * std
        for head in self.heads:
            if head.kind != "continuous":
                draw = rng.gumbel if head.kind == "choice" else rng.logistic
                noise[:, head.scores] = draw(size=noise[:, head.scores].shape)
        return noise

    def draw_uniform(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """`[count, K]` scores whose actions are uniform, over [-1, 1] where continuous."""
        return rng.uniform(-1, 1, (count, self.score_size)).astype(np.float32)

    def applied(self, actions: np.ndarray) -> np.ndarray:
        """Actions `[..., A]` in the environment's units, inside its bounds."""
        return np.minimum(np.maximum(actions * self.scale + self.shift, self.low), self.high)

    def clip(self, actions: np.ndarray) -> np.ndarray:
        """Actions `[..., A]` as the environment felt them, still in the actor's units."""
        return np.clip(actions, *self.limits).astype(np.float32)

    def to_env(self, actions: np.ndarray) -> Any:
        """Actions `[B, A]` as a sequence of B members of the space."""
        if self._only_clips:
            low, high = self._bounds
            return np.minimum(np.maximum(actions, low, dtype=np.float32), high)
        applied = self.applied(actions)
        if self._leaves[0][0] is self.space:
            return _as_members(self.space, applied)
        batches = [_as_members(leaf, applied[:, columns]) for leaf, columns in self._leaves]
        return [nest(self.space, iter(values)) for values in zip(*batches, strict=True)]

    def from_env(self, action: Any) -> np.ndarray:
        """A member of the space as an action `[A]`."""
        values = []
        for path, _ in leaves(self.space, "action"):
            value = action
            for name in path:
                value = value[name]
            values.append(np.ravel(value))
        scale = np.where(self.scale > 0, self.scale, 1)
        return ((np.concatenate(values) - self.shift) / scale).astype(np.float32)

    def _add_heads(self, leaf: Any) -> None:
        heads: list[tuple[Any, int, int]]
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            heads = [("choice", int(count), 1) for count in choices(leaf)[1]]
        else:
            size = math.prod(leaf.shape)
            heads = [("continuous" if isinstance(leaf, spaces.Box) else "binary", size, size)]
        for kind, score_count, action_count in heads:
            scores = slice(self.score_size, self.score_size + score_count)
            actions = slice(self.action_size, self.action_size + action_count)
            self.heads.append(Head(kind, scores, actions))
            self.score_size, self.action_size = scores.stop, actions.stop

    def _columns_of(self, kind: str, axis: str) -> np.ndarray:
        spans = [getattr(head, axis) for head in self.heads if head.kind == kind]
        return np.array([column for span in spans for column in range(span.start, span.stop)], int)


def _columns(leaf: Any, scale_actions: bool) -> np.ndarray:
    """A leaf's scale, shift, low and high, `[4, A]`, in float64."""
    if isinstance(leaf, spaces.MultiBinary):
        return np.tile([[1.0], [0.0], [0.0], [1.0]], math.prod(leaf.shape))
    if not isinstance(leaf, spaces.Box):
        start, counts = choices(leaf)
        return np.array([np.ones(len(start)), start, start, start + counts - 1], float)
    limit = 2.0**62 if leaf.dtype.kind in "iu" else min(_NO_BOUND, float(np.finfo(leaf.dtype).max))
    low, high = (
        np.clip(side.ravel().astype(float), -limit, limit) for side in (leaf.low, leaf.high)
    )
    scaled = scale_actions & (np.maximum(-low, high) < limit)
    # With one bound only, start the actor at it rather than far outside.
    nearest_zero = np.clip(0, low, high) * scale_actions
    scale = np.where(scaled, (high - low) / 2, 1)
    return np.array([scale, np.where(scaled, (high + low) / 2, nearest_zero), low, high])


def _as_members(leaf: Any, applied: np.ndarray) -> Any:
    values = (applied if leaf.dtype.kind == "f" else np.rint(applied)).astype(leaf.dtype)
    values = values.reshape(len(applied), *leaf.shape)
    if leaf.shape == () and isinstance(leaf, spaces.Box):
        return [np.asarray(value) for value in values]
    return values
