"""The one shape of experience, and what a collector is asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from agents.acting.behaviour import Behaviour
from agents.system.seeding import Stream, generator
from agents.system.storage import State

RIVAL = "rival"  # among the extras of a game: who had the other seats


class Transitions(NamedTuple):
    """Arrays or tensors that start with `[T, N]`: time, then environment. `()` stands for none."""

    observation: Any  # a tuple of parts
    action: Any  # [T, N, A], as sampled: before scaling and clipping
    reward: Any
    cost: Any  # NaN where the environment reports none; [T, N, C] if costs have names
    next_observation: Any  # where the action led, also when a reset followed
    terminated: Any
    truncated: Any
    mask: Any = ()  # [T, N, options]: what was allowed
    next_mask: Any = ()  # that of the next observation, for replay; all False if there was none
    valid: Any = ()  # False in rows that are no step, such as a reset
    extras: Any = {}  # further arrays by name, such as the memory that each step began with

    @property
    def observation_rows(self) -> Any:
        """The observations' parts, as `[T * N, ...]`."""
        return tuple(part.reshape(-1, *part.shape[2:]) for part in self.observation)

    @property
    def seen(self) -> Any:
        """The observations for statistics. A seat that waits has seen nothing."""
        is_padded = RIVAL in self.extras and not isinstance(self.valid, tuple)
        return tuple(x[self.valid] for x in self.observation) if is_padded else self.observation

    def against(self, rival: int) -> "Transitions":
        """Of a game: as if the other games had not been played."""
        counts = self.valid & (self.extras[RIVAL] == rival)
        ends = {name: getattr(self, name) & counts for name in ("terminated", "truncated")}
        return self._replace(valid=counts, reward=self.reward * counts, **ends)

    @property
    def ended(self) -> Any:
        return self.terminated | self.truncated

    @property
    def memory(self) -> Any:
        return self.extras.get("memory", ())

    @property
    def is_step(self) -> np.ndarray:
        """`valid`, as an array in any case."""
        return np.ones(self.reward.shape, bool) if isinstance(self.valid, tuple) else self.valid


def combined(join: Callable[[Any], Any], several: Sequence[Any]) -> Any:
    """Transitions from several, with `join` applied to the list of each field's arrays."""
    first = several[0]
    if isinstance(first, dict):
        return {name: combined(join, [each[name] for each in several]) for name in first}
    if isinstance(first, tuple):
        fields = [combined(join, field) for field in zip(*several, strict=True)]
        return Transitions(*fields) if isinstance(first, Transitions) else tuple(fields)
    return join(several)


def without_gaps(played: Transitions, steps: int) -> Transitions:
    """`[steps, N]` valid rows, so that no update has to know of others.

    Environments that took more steps fill the places of those that took fewer. Where a row is not
    followed by its own next step, it counts as cut, and bootstraps as at a time limit.
    """
    valid, count = played.valid, played.valid.shape[1]
    time, env = np.nonzero(valid.T)[::-1]  # one environment after another
    rank = (valid.cumsum(axis=0) - 1)[time, env]
    order, stays = np.full((count, steps), -1), rank < steps
    order[env[stays], rank[stays]] = np.flatnonzero(stays)
    order[order < 0] = np.flatnonzero(~stays)[: np.count_nonzero(order < 0)]
    time, env, order = time[order.T], env[order.T], order.T
    dense = combined(lambda arrays: arrays[0][time, env], [played._replace(valid=())])
    dense.truncated[:-1] |= (order[1:] != order[:-1] + 1) | (env[1:] != env[:-1])
    return dense


class Rollout(NamedTuple):
    transitions: Transitions
    final_infos: list[dict[str, float]]  # the numbers in `info` at each episode's end


@dataclass(frozen=True)
class Request:
    """Everything that decides one rollout, apart from the environments' own state."""

    step: int  # of the run, when the rollout starts
    steps_per_env: int
    max_episode_steps: int
    behaviour: Behaviour
    stream: Stream = Stream.EXPLORATION
    attributes: dict[str, Any] = field(default_factory=dict)  # the values of `env_schedules`
    ahead: int = 0  # steps that earlier rollouts took too many, where not all rows are valid
    earlier: Mapping[int, Behaviour] = field(default_factory=dict)  # to play against, by step

    def rng(self, seed: int, *position: int) -> np.random.Generator:
        return generator(seed, self.stream, self.step, *position)

    def place(self, time: int, index: int | None, num_envs: int) -> str:
        """For messages: which environment, and when."""
        step = self.step + time * num_envs + (index or 0) + 1
        priming = " of the rollout that primes normalisation" * (self.stream is Stream.PRIMING)
        who = "The rollout" if index is None else f"Environment {index}"
        return f"{who} failed at step {step}{priming}"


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

    def offered_mask(self) -> str | None:
        """Where the environment has a mask, in words."""

    def state(self) -> State: ...

    def close(self) -> None: ...
