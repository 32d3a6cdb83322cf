"""What a collector is asked for, and what it gives."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from agents.acting.behaviour import Behaviour
from agents.acting.behaviour import Exploration as Exploration
from agents.system.seeding import Stream, generator
from agents.system.storage import State


class Transitions(NamedTuple):
    """Arrays or tensors that start with `[T, N]`: time, then environment."""

    observation: Any  # a tuple of parts
    action: Any  # [T, N, A], as sampled: before scaling and clipping
    reward: Any
    cost: Any  # NaN where the environment reports none; [T, N, C] if costs have names
    next_observation: Any  # where the action led, also when a reset followed
    terminated: Any
    truncated: Any
    mask: Any = ()  # [T, N, options]: what was allowed, if there are masks
    memory: Any = ()  # [T, N, width]: what the step began with, if the policy is recurrent
    next_mask: Any = ()  # that of the next observation, if the agent needs it; it may allow nothing

    @property
    def ended(self) -> Any:
        return self.terminated | self.truncated


class Rollout(NamedTuple):
    transitions: Transitions
    final_infos: list[dict[str, float]]  # the numbers in `info` at each episode's end
    # If not all that was played is learned from: all of it, and which rows `[T, N]` are real.
    played: tuple[Transitions, np.ndarray] | None = None


@dataclass(frozen=True)
class Request:
    """Everything that decides one rollout, apart from the environments' own state."""

    step: int  # of the run, when the rollout starts
    steps_per_env: int
    max_episode_steps: int
    behaviour: Behaviour
    stream: Stream = Stream.EXPLORATION
    attributes: dict[str, Any] = field(default_factory=dict)  # the values of `env_schedules`

    def draw(self, count: int, seed: int, *position: int) -> np.ndarray:
        """The noise for `count` actions."""
        return self.behaviour.draw(generator(seed, self.stream, self.step, *position), count)

    def place(self, time: int, index: int, num_envs: int) -> str:
        """For messages: which environment, and when."""
        step = self.step + time * num_envs + index + 1
        priming = " of the rollout that primes normalisation" * (self.stream is Stream.PRIMING)
        return f"Environment {index} failed at step {step}{priming}"


class Collector(Protocol):
    """Steps environments, and starts a new episode in each whenever one ends."""

    description: str

    def open(self, state: State | None, attributes: dict[str, Any] | None = None) -> list[int]:
        """Start, or go on from `state()`. Returns the environments whose episode was lost."""

    def collect(self, request: Request) -> Rollout: ...

    def restart(self) -> None:
        """Drop the episodes in progress."""

    def call(self, name: str, arguments: Any, keywords: Any) -> list[Any]:
        """For each environment, what its method gives, or the value of its attribute."""

    def state(self) -> State: ...

    def close(self) -> None: ...
