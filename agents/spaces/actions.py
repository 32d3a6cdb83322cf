"""Any action space as flat float arrays.

An *action* `[..., A]` holds each continuous value before scaling and clipping, the index of each
choice's option, and 0 or 1 for each switch.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from agents.errors import UsageError
from agents.spaces.masks import MaskColumns, masked_leaves
from agents.spaces.nested import brief, choices, leaves, nest, value_at

# Environments often write "no bound" as the largest float.
_NO_BOUND = 1e30
MAX_WIDTH = 100_000

Kind = Literal["continuous", "choice", "binary"]


class Span(NamedTuple):
    """A Box, one choice or a set of switches."""

    kind: Kind
    columns: slice  # one for each continuous dimension, option or switch
    actions: slice


class FlatActions:
    """Turns actions into members of the space, and back."""

    def __init__(self, space: Space[Any], scale_actions: bool = True) -> None:
        self.space, self.scale_actions = space, scale_actions
        self.spans: list[Span] = []
        self.width = self.action_size = 0
        self._leaves: list[tuple[Any, slice]] = []
        bounds = []
        for _, leaf in leaves(space, "action"):
            if isinstance(leaf, spaces.Box) and leaf.dtype == bool:
                raise UsageError(f"Actions in {leaf} are switches. Use MultiBinary({leaf.shape}).")
            first = self.action_size
            self._add_spans(leaf)
            self._leaves.append((leaf, slice(first, self.action_size)))
            bounds.append(_bounds(leaf, scale_actions))
        if not 0 < self.width <= MAX_WIDTH:
            raise UsageError(
                f"The action space {space} needs {self.width:,} outputs; 1 to "
                f"{MAX_WIDTH:,} are supported. Wrap the environment to change it."
            )
        # The environment gets clip(action * scale + shift, low, high). Each is [A].
        self.scale, self.shift, self.low, self.high = np.concatenate(bounds, axis=1)
        boxes = [span for span in self.spans if span.kind == "continuous"]
        self.continuous_columns = _indices([span.columns for span in boxes])
        self.continuous_actions = _indices([span.actions for span in boxes])
        counts = masked_leaves(space)[1]
        self.mask_size, self._mask_starts = sum(counts), np.cumsum([0, *counts])[:-1]
        has_choices = any(span.kind == "choice" for span in self.spans)
        self.masked_kind = "choice" if has_choices else "binary"
        masked = [span for span in self.spans if span.kind == self.masked_kind]
        self._masked_actions = _indices([span.actions for span in masked])
        self._mask_columns = MaskColumns([x.columns for x in masked], self.width, not has_choices)
        self.is_continuous = len(boxes) == len(self.spans)
        self.is_bounded = all(
            float(np.abs([leaf.low, leaf.high]).max()) < _NO_BOUND
            for leaf, _ in self._leaves
            if isinstance(leaf, spaces.Box)
        )
        # Most robots take a float32 vector in [−1, 1], which spares each step four NumPy calls.
        is_vector = isinstance(space, spaces.Box) and space.shape == (self.action_size,)
        is_unscaled = bool((self.scale == 1).all()) and not self.shift.any()
        self._only_clips = is_vector and space.dtype == np.float32 and is_unscaled
        self._is_index = isinstance(space, spaces.Discrete) and is_unscaled
        scale = np.where(self.scale > 0, self.scale, 1)
        # The bounds in the actor's units.
        self.limits: Any = tuple(
            np.float32((x - self.shift) / scale) for x in (self.low, self.high)
        )
        self._bounds = tuple(side[None].astype(np.float32) for side in (self.low, self.high))

    @property
    def half_ranges(self) -> np.ndarray:
        """In the actor's units. An action without bounds has 1."""
        half = self.limits[1] / 2 - self.limits[0] / 2
        return np.where((half > 0) & (half < _NO_BOUND / 10), half, 1)

    def with_options(self, count: int) -> Any:
        """Of a Discrete: the same with that many."""
        return FlatActions(spaces.Discrete(count, start=self.space.start), self.scale_actions)  # type: ignore[attr-defined]

    def applied(self, actions: np.ndarray) -> np.ndarray:
        """Actions `[..., A]` in the environment's units, inside its bounds."""
        return np.minimum(np.maximum(actions * self.scale + self.shift, self.low), self.high)

    def clip(self, actions: np.ndarray) -> np.ndarray:
        """Actions `[..., A]` as the environment felt them, still in the actor's units."""
        return np.clip(actions, *self.limits).astype(np.float32)

    def draw_uniform(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """The draws `[count, width]` from which `uniform` chooses."""
        return rng.uniform(-1, 1, (count, self.width)).astype(np.float32)

    def uniform(self, draws: Any, mask: Any = None, xp: Any = np) -> Any:
        """Random actions that the mask allows. Draws of 0 give the middle, or the first option."""
        draws, actions = draws if mask is None else self._mask_columns.apply(draws, mask, xp), []
        for span in self.spans:
            own = draws[:, span.columns]
            if span.kind != "continuous":
                own = xp.argmax(own, axis=1)[:, None] if span.kind == "choice" else own > 0
            actions.append(xp.asarray(own, np.float32))
        return xp.concatenate(actions, axis=1)

    def allowed(self, masks: np.ndarray, actions: np.ndarray) -> Any:
        """`[B]`: whether flat masks allow these actions."""
        options = self._mask_starts + np.rint(actions[:, self._masked_actions]).astype(int)
        return np.take_along_axis(masks, options, axis=1).all(axis=1)

    def to_env(self, actions: np.ndarray) -> Any:
        """Actions `[B, A]` as a sequence of B members of the space."""
        if self._only_clips:
            low, high = self._bounds
            return np.minimum(np.maximum(actions, low, dtype=np.float32), high)
        if self._is_index:
            return actions[:, 0].astype(self.space.dtype)
        applied = self.applied(actions)
        if self._leaves[0][0] is self.space:
            return _as_members(self.space, applied)
        batches = [_as_members(leaf, applied[:, columns]) for leaf, columns in self._leaves]
        return [nest(self.space, iter(values)) for values in zip(*batches, strict=True)]

    def to_vector_env(self, actions: np.ndarray) -> Any:
        """Actions `[B, A]` as a vector environment takes them: one array for each simple space."""
        if self._leaves[0][0] is self.space:
            return np.asarray(self.to_env(actions))
        applied = self.applied(actions)
        each = (np.asarray(_as_members(leaf, applied[:, own])) for leaf, own in self._leaves)
        return nest(self.space, each)

    def from_env(self, action: Any, dtype: Any = np.float32) -> np.ndarray:
        """A member of the space as an action `[A]`."""
        values = [np.ravel(value_at(action, path)) for path, _ in leaves(self.space, "action")]
        scale = np.where(self.scale > 0, self.scale, 1)
        return ((np.concatenate(values) - self.shift) / scale).astype(dtype)

    def member(self, action: Any) -> Any:
        """Someone else's action in the space's own types, if it lies in the space."""
        members = []
        try:
            for path, leaf in leaves(self.space, "action"):
                value = np.asarray(value_at(action, path))
                value = value.reshape(leaf.shape) if value.size == 1 else value
                with np.errstate(invalid="ignore", over="ignore"):
                    own = value.astype(leaf.dtype)
                is_kept = value.dtype.kind in "fiub" and (
                    leaf.dtype.kind == "f" or (own == value).all()
                )
                if not (is_kept and leaf.contains(own) and np.isfinite(own).all()):
                    raise ValueError
                members.append(own[()] if isinstance(leaf, spaces.Discrete) else own)
        except (LookupError, TypeError, ValueError):
            raise UsageError(
                f"The controller's action {brief(action)} is not in the action space {self.space}."
            ) from None
        return nest(self.space, iter(members))

    def _add_spans(self, leaf: Any) -> None:
        sizes: list[tuple[Kind, int, int]]
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            sizes = [("choice", int(count), 1) for count in choices(leaf)[1]]
        else:
            size = math.prod(leaf.shape)
            sizes = [("continuous" if isinstance(leaf, spaces.Box) else "binary", size, size)]
        for kind, width, action_size in sizes:
            columns = slice(self.width, self.width + width)
            actions = slice(self.action_size, self.action_size + action_size)
            self.spans.append(Span(kind, columns, actions))
            self.width, self.action_size = columns.stop, actions.stop


def _indices(spans: list[slice]) -> np.ndarray:
    return np.array([index for span in spans for index in range(span.start, span.stop)], int)


def _bounds(leaf: Any, scale_actions: bool) -> np.ndarray:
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
