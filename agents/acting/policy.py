"""A trained policy on its own: raw observations in, the environment's actions out."""

import copy
from contextlib import suppress
from typing import Any

import numpy as np

from agents.acting.actions import ActionLayout
from agents.acting.behaviour import Behaviour, Exploration, Network, blank_memory
from agents.envs.frames import Frames
from agents.envs.normalizer import Scaling
from agents.envs.observations import ObservationLayout, Parts
from agents.envs.spaces import nest, value_at
from agents.errors import UsageError


class Policy:
    """`policy(observation) -> action`, for one episode at a time, or `predict` for many."""

    origin: Any = None  # its model folder, or the `EnvSource` of its agent's evaluation
    _batch: tuple[Frames, np.ndarray] | None  # the frames and the memory of `predict`

    def __init__(
        self,
        observations: ObservationLayout,
        actions: ActionLayout,
        scaling: Scaling,
        network: Network,
        log_std: np.ndarray,
        noise_memory: float = 0.0,
    ) -> None:
        self.observation_space, self.action_space = observations.space, actions.space
        self._observations, self._actions = observations, actions
        exploration = Exploration(np.exp(log_std), noise_memory)
        self._behaviour = Behaviour(actions, scaling, exploration, network)
        self.reset()

    def __call__(self, observation: Any) -> Any:
        """The deterministic action."""
        return self._act(observation, None)

    def sample(self, observation: Any, rng: np.random.Generator) -> Any:
        """An action with the noise of training."""
        return self._act(observation, self._behaviour.draw(rng, 1))

    def predict(
        self, observations: Any, episode_start: Any = None, rng: np.random.Generator | None = None
    ) -> Any:
        """The actions for a batch, as a vector environment gives and takes them, or for a list.

        Each row goes on from the same row of the last call, unless its `episode_start` is True.
        With `rng`, the actions have the noise of training.
        """
        observations, count = self._as_batch(observations)
        if self._batch is None or len(self._batch[1]) != count:
            self._batch = Frames(self._observations, count), blank_memory(self._actions, count)
        frames, memory = self._batch
        starts = np.asarray(False if episode_start is None else episode_start, bool)
        if starts.shape not in ((), (count,)):
            raise UsageError(f"episode_start needs {count} truth values, one for each observation.")
        parts = frames.encode(observations)
        if starts.any():
            starts = np.broadcast_to(starts, count)
            parts, memory[starts] = frames.first(observations, starts), 0
        noise = None if rng is None else self._behaviour.draw(rng, count)
        actions, memory = self._behaviour.act(parts, memory, noise)
        self._batch = frames, memory
        return self._actions.to_vector_env(actions)

    def reset(self) -> None:
        """Start an episode. Until then, stacked frames and noise carry over from step to step."""
        self._frames, self._memory = Frames(self._observations), blank_memory(self._actions, 1)
        self._batch = None

    def follow(self, earlier: "Policy") -> None:
        """Go on with the episodes of another policy of the same agent."""
        self._frames, self._memory, self._batch = earlier._frames, earlier._memory, earlier._batch

    def peek(self, observations: Any) -> tuple[Parts, bool]:
        """The raw parts `[B, ...]` that it would act on next, and whether it was given a batch.

        Each row of a batch counts as an episode's start.
        """
        layout = self._observations.frame
        is_batch = self._is_batch(observations)
        observations, *batch = self._as_batch(observations) if is_batch else (observations,)
        for leaf in layout.leaves:
            leaf.check_bounds(leaf.read(observations, tuple(batch)))
        if is_batch:
            return Frames(self._observations, *batch).first(observations), True
        return tuple(part[None] for part in copy.copy(self._frames).encode(observations)), False

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "origin": None}  # it may hold a lambda

    def _is_batch(self, observations: Any) -> bool:
        leaf = self._observations.frame.leaves[0]
        with suppress(UsageError):
            batch, count = self._as_batch(observations)
            shape = np.shape(value_at(batch, leaf.path))
            return shape == (count, *leaf.space.shape)
        return False

    def _act(self, observation: Any, noise: np.ndarray | None) -> Any:
        parts = tuple([part[None] for part in self._frames.encode(observation)])
        action, self._memory = self._behaviour.act(parts, self._memory, noise)
        return self._actions.to_env(action)[0]

    def _as_batch(self, observations: Any) -> tuple[Any, int]:
        layout = self._observations.frame
        if isinstance(observations, list) and layout.leaves[0].path:
            each = (np.array([leaf.read(x) for x in observations]) for leaf in layout.leaves)
            observations = nest(layout.space, each)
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
