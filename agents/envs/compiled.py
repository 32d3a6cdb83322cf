"""The interface of environments whose whole rollout runs inside XLA."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from gymnasium import spaces


class Step(NamedTuple):
    """What one step does to a batch. `reward` and `terminated` are `[B]`."""

    state: Any
    reward: Any
    terminated: Any
    cost: Any = None  # `[B]`, or a dict of those by name


class CompiledEnv(ABC):
    """Pure TensorFlow functions over a batch of environments.

    A state is a tensor or a nest of tensors, each `[B, ...]`. A seed is an int32 `[2]`, for
    `tf.random.stateless_*`. Time limits and resets between episodes are handled for you.
    """

    observation_space: spaces.Box
    action_space: "spaces.Box | spaces.Discrete[Any]"
    max_episode_steps: int | None = None
    # For `action_mask`, a method from states to `[B, options]`: whether each action is allowed.
    action_masks: Any = None

    @abstractmethod
    def reset(self, count: int, seed: Any) -> Any:
        """The first states of `count` episodes."""

    @abstractmethod
    def step(self, state: Any, action: Any, seed: Any) -> Step:
        """Apply actions `[B, ...]`: float32 inside the Box's bounds, or int32 for Discrete."""

    def observe(self, state: Any) -> Any:
        """The observations `[B, ...]` of states. By default the state is the observation."""
        return state
