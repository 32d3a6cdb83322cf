"""A ring of raw transitions, in host memory."""

from typing import Any, NamedTuple

import numpy as np
import psutil

from agents.envs.observations import ObservationLayout
from agents.errors import UsageError
from agents.experience.priorities import Priorities
from agents.experience.transitions import Transitions
from agents.storage import State, in_order, numbered


class Sample(NamedTuple):
    """Transitions drawn from replay."""

    observation: Any  # a tuple of parts
    action: Any
    reward: Any
    next_observation: Any
    terminated: Any
    weight: Any  # corrects for a draw that is not uniform


class Replay:
    """Each row has its own next observation, so none can span a reset or the ring's seam."""

    def __init__(
        self, capacity: int, layout: ObservationLayout, action_size: int, prioritized: bool = False
    ) -> None:
        row = [*layout.allocate(1), *layout.allocate(1)]
        row += [np.zeros((1, action_size), np.float32), np.zeros(1, np.float32), np.zeros(1, bool)]
        _check_memory(capacity, sum(field.nbytes for field in row))
        self._fields = [np.zeros((capacity, *field.shape[1:]), field.dtype) for field in row]
        self._parts = len(layout.shapes)
        self.priorities = Priorities(capacity) if prioritized else None
        self.capacity, self.added = capacity, 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    @property
    def nbytes(self) -> int:
        extra = self.priorities.nbytes if self.priorities else 0
        return sum(field.nbytes for field in self._fields) + extra

    def add(self, transitions: Transitions) -> None:
        count = transitions.reward.size
        rows = (self.added + np.arange(count)[-self.capacity :]) % self.capacity
        values = [*transitions.observation, *transitions.next_observation]
        values += [transitions.action, transitions.reward, transitions.terminated]
        for field, value in zip(self._fields, values, strict=True):
            field[rows] = value.reshape(count, *field.shape[1:])[-self.capacity :]
        if self.priorities:
            self.priorities.add(rows)
        self.added += count

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, int], correction: float = 1.0
    ) -> tuple[np.ndarray, Sample]:
        """Row numbers and transitions `[updates, B]`. `correction` is the weights' exponent."""
        if self.priorities:
            rows, weight = self.priorities.draw(rng, shape, correction)
        else:
            rows, weight = rng.integers(len(self), size=shape), np.ones(shape, np.float32)
        *parts, action, reward, terminated = (field.take(rows, axis=0) for field in self._fields)
        before, after = tuple(parts[: self._parts]), tuple(parts[self._parts :])
        return rows, Sample(before, action, reward, after, terminated, weight)

    def state(self) -> State:
        state = {"added": self.added, "fields": numbered(x[: len(self)] for x in self._fields)}
        if self.priorities:
            state["priorities"] = self.priorities.state(len(self))
        return state

    def restore(self, state: State) -> None:
        self.added, saved = int(state["added"]), in_order(state["fields"])
        if len(saved[0]) != len(self):
            raise ValueError(f"its replay holds {len(saved[0])} transitions")
        for field, values in zip(self._fields, saved, strict=True):
            field[: len(self)] = values
        if self.priorities:
            self.priorities.restore(state["priorities"])


def _check_memory(capacity: int, row_bytes: int) -> None:
    free = psutil.virtual_memory().available
    if capacity * row_bytes > free:
        raise UsageError(
            f"A replay buffer of {capacity:,} transitions takes {capacity * row_bytes / 1e9:,.1f} "
            f"GB of memory, and {free / 1e9:.1f} GB is free. "
            f"Set buffer_size to {float(f'{free / row_bytes / 2:.1g}'):.0f} or less."
        )
