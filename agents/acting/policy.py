"""A trained policy on its own: raw observations in, the environment's actions out."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from agents.acting.behaviour import Behaviour, forgetting
from agents.acting.description import Carried
from agents.errors import UsageError
from agents.spaces.frames import Frames
from agents.spaces.masks import MaskForm
from agents.spaces.nested import nest, value_at
from agents.spaces.normalizer import Scaling
from agents.spaces.observations import PREVIOUS, Parts
from agents.spaces.task import Task

_MOST_SIZES = 256


class Policy:
    """`policy(observation) -> action`, for one episode at a time, or `predict` for many."""

    origin: Any = None  # its model folder, or the `EnvSource` of its agent's evaluation
    max_episode_steps: int | None = None  # its agent's `clip_eplength`
    _batch: tuple[Frames, Carried, int] | None  # the episodes of `predict`, and how many

    def __init__(self, behaviour: Behaviour) -> None:
        self.behaviour, self.description = behaviour, behaviour.description
        task = self.description.task
        self._observations, self._actions = task.observations, task.actions
        self._sets, self.action_space = task.observations.sets, task.actions.space
        self.observation_space = self._sets.own_form(task.observations.space)
        self._sizes: dict[tuple[int, ...], Policy] = {}  # itself, for other numbers of rows
        self.needs_mask, self._mask_key = task.has_mask, task.mask_key
        self.reset()

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        """The deterministic action. A mask that is inside the observation need not be given."""
        return self._act(observation, None, mask)

    def sample(self, observation: Any, rng: np.random.Generator, mask: Any = None) -> Any:
        """An action with the noise of training."""
        return self._act(observation, rng, mask)

    def predict(
        self,
        observations: Any,
        episode_start: Any = None,
        rng: np.random.Generator | None = None,
        mask: Any = None,
    ) -> Any:
        """The actions for a batch, as a vector environment gives and takes them, or for a list.

        Each row goes on from the same row of the last call, unless its `episode_start` is True.
        With `rng`, the actions have the noise of training.
        """
        if (sized := self.sized(observations, is_batch=True)) is not self:
            sized._batch = self._batch and (
                Frames(sized._observations, self._batch[2]),
                *self._batch[1:],
            )
            actions, held = sized.predict(observations, episode_start, rng, mask), sized._batch
            self._batch = held and (Frames(self._observations, held[2]), *held[1:])
            return actions
        given, (observations, count) = observations, self._as_batch(observations)
        mask = self.flat_mask(given, mask, count)
        if self._batch is None or self._batch[2] != count:
            self._batch = Frames(self._observations, count), self.description.blank(count), count
        frames, carried, _ = self._batch
        starts = np.asarray(False if episode_start is None else episode_start, bool)
        if starts.shape not in ((), (count,)):
            raise UsageError(f"episode_start needs {count} truth values, one for each observation.")
        parts = frames.encode(observations)
        if starts.any():
            starts = np.broadcast_to(starts, count)
            parts, carried = frames.first(observations, starts), forgetting(carried, starts)
        noise = None if rng is None else self.description.draw(rng, count)
        mask = self.description.task.allowed(parts, mask)
        _, actions, carried = self.behaviour.act(parts, mask, carried, noise)
        self._batch = frames, carried, count
        return self._actions.to_vector_env(actions)

    def reset(self) -> None:
        """Start an episode. Until then, memory, stacked frames and noise carry over."""
        self._frames, self._carried = Frames(self._observations), self.description.blank(1)
        self._batch = None

    def sized(self, observations: Any, is_batch: bool = False) -> "Policy":
        """The form of this policy that has room for the rows of their sets."""
        if not self._sets:
            return self
        sets, space = self._sets, self._observations.space
        if is_batch and isinstance(observations, list) and sets.each[0].path:
            each = [sets.rows_needed(x, space, False) for x in observations]
            rows = tuple(map(max, zip(*each, strict=True))) or sets.rows_in(space)
        else:
            rows = sets.rows_needed(observations, space, is_batch)
        if rows == sets.rows_in(space):
            return self
        if not sets.has_any_rows:
            raise UsageError(
                f"The policy's own layers were built for sets of {list(sets.rows_in(space))} rows, "
                f"and these have {list(rows)}. Only the default networks take any number."
            )
        if rows not in self._sizes:
            self._sizes = {} if len(self._sizes) > _MOST_SIZES else self._sizes
            self._sizes[rows] = self._in_task(self.description.task.resized(rows))
        return self._sizes[rows]

    def for_spaces(self, observation_space: Any, action_space: Any) -> "Policy":
        """The form of this policy that has as many rows as an environment."""
        task = self.description.task
        if not self._sets:
            return self
        return self._in_task(task.with_rows_of(task.as_its_own(observation_space, action_space)))

    def _in_task(self, task: Task) -> "Policy":
        of = self.behaviour
        return Policy(Behaviour(self.description.in_task(task), of.scaling, of.network))

    def follow(self, earlier: "Policy") -> None:
        """Go on with the episodes of another policy of the same agent."""
        self._frames, self._carried = earlier._frames, earlier._carried
        self._batch = earlier._batch

    def widened(self, task: Task, scaling: Scaling) -> "Policy":
        """For `peek` at a critic's inputs, in the episode so far but without its earlier frames."""
        if not task.observations.critic_only:
            return self
        wide = Policy(Behaviour(replace(self.description, task=task), scaling, None))
        wide._carried = self._carried
        return wide

    def for_peeking(self, observations: Any) -> "Policy":
        """With room for their sets, in the episode so far."""
        if not self._sets.has_any_rows:
            return self
        sized = self.sized(observations, self.sized(observations, True)._is_batch(observations))
        sized._carried = self._carried
        return sized

    def peek(self, observations: Any) -> tuple[Parts, bool]:
        """The network's inputs `[B, ...]` for its next action, and whether it was given a batch.

        Each row of a batch counts as an episode's start.
        """
        is_batch = self._is_batch(observations)
        observations, *batch = self._as_batch(observations) if is_batch else (observations,)
        observations = self._sets.padded(observations, self._observations.space, tuple(batch))
        for leaf in self._observations.frame.leaves:
            leaf.check_bounds(leaf.read(observations, tuple(batch)))
        if is_batch:
            parts = Frames(self._observations, *batch).first(observations)
        else:
            parts = tuple(part[None] for part in copy.copy(self._frames).encode(observations))
        carried = self.description.blank(batch[0]) if is_batch else self._carried
        if self._observations.previous_action:
            parts = self._observations.with_previous(parts, carried[PREVIOUS])
        held = [carried[carry.name] for carry in self.description.at("network")]
        return (*self.behaviour.scaling(parts), *held), is_batch

    def flat_mask(self, observations: Any, mask: Any, count: int | None = None) -> Any:
        """`[B, options]` for one observation or for `count`, or None if it acts without."""
        if is_inside := mask is None and self.needs_mask:
            inside = observations
            if count and isinstance(inside, list) and self._observations.frame.leaves[0].path:
                has_masks = all(isinstance(x, Mapping) and self._mask_key in x for x in inside)
                inside = has_masks and {
                    self._mask_key: _stacked([x[self._mask_key] for x in inside])
                }
            if not (isinstance(inside, Mapping) and self._mask_key in inside):
                raise UsageError(
                    "This policy was trained with an action mask, and may choose a forbidden "
                    "action without one. Pass it, as in policy(observation, mask=mask)."
                )
            mask = inside[self._mask_key]
        if mask is None:
            return None
        if not count:
            return self._form.flat(mask)[None]
        # A vector environment also wants an action for a last observation, and ignores it.
        return np.array(list(map(self._form.or_anything, self._form.rows(mask, count, is_inside))))

    @cached_property
    def _form(self) -> MaskForm:
        return MaskForm(self.action_space)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "origin": None}  # it may hold a lambda

    def _is_batch(self, observations: Any) -> bool:
        leaf = self._observations.frame.leaves[0]
        with suppress(UsageError):
            batch, count = self._as_batch(observations)
            shape = np.shape(value_at(batch, leaf.path))
            return shape == (count, *leaf.space.shape)
        return False

    def _act(self, observation: Any, rng: np.random.Generator | None, mask: Any) -> Any:
        own = self.sized(observation) if self._sets.each else self
        mask, noise = own.flat_mask(observation, mask), rng and own.description.draw(rng, 1)
        parts = tuple([part[None] for part in own._frames.encode(observation)])
        if self._sets.chosen is not None:
            mask = own.description.task.allowed(parts, mask)
            if not mask.any():
                raise own.description.task.no_choice()
        _, action, self._carried = own.behaviour.act(parts, mask, self._carried, noise)
        return own._actions.to_env(action)[0]

    def _as_batch(self, observations: Any) -> tuple[Any, int]:
        layout = self._observations.frame
        if isinstance(observations, list) and layout.leaves[0].path:
            observations = [self._sets.padded(x, layout.space) for x in observations]
            each = (np.array([leaf.read(x) for x in observations]) for leaf in layout.leaves)
            observations = nest(layout.space, each)
        elif self._sets:
            observations = self._sets.padded(observations, layout.space, (0,))
        try:
            shape = np.shape(value_at(observations, layout.leaves[0].path))
        except (LookupError, TypeError, ValueError):
            shape = ()
        if len(shape) <= len(layout.leaves[0].space.shape) or not shape[0]:
            raise UsageError(
                f"predict takes a batch of one or more observations of {layout.space}. "
                "For a single one, call policy(observation)."
            )
        return observations, shape[0]


def _stacked(values: list[Any]) -> Any:
    """Values that are alike as one batch, as a vector environment nests it."""
    if isinstance(values[0], Mapping):
        return {name: _stacked([x[name] for x in values]) for name in values[0]}
    if isinstance(values[0], tuple) and not np.isscalar(values[0][0]):
        return tuple(map(_stacked, map(list, zip(*values, strict=True))))
    return np.array(values)
