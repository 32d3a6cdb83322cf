"""The one loop that steps environments on the host: for training, evaluation and recording."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from agents.acting.behaviour import forgetting
from agents.acting.description import Carried
from agents.collect.transitions import Transitions
from agents.envs.batch import EnvBatch, Outcome
from agents.envs.info import Figures, Tallies
from agents.spaces.observations import PREVIOUS
from agents.system.storage import State

# (parts, mask, carried, noise) ↦ (the action that is chosen, the one that is applied, carried)
Act = Callable[[Any, Any, Carried, Any], tuple[Any, Any, Carried]]


class HostLoop:
    """Keeps what each row's episode has in progress: its carries, its length and its tallies."""

    def __init__(self, batch: EnvBatch, blank: Carried, aggregates: Mapping[str, str]) -> None:
        self.batch, self._carried = batch, blank
        self._tallies, self._has_tallies = Tallies(aggregates, batch.num_envs), bool(aggregates)
        self._time, self._began = 0, np.zeros(batch.num_envs, int)
        self.reached = 0  # for messages: the step of the present rollout
        self._over: list[int] = []  # rows whose next episode is yet to start

    def reset(self, seeds: Sequence[int]) -> None:
        self.batch.reset(seeds)
        self._forget(slice(None))

    def restart(self, rows: list[int] | None = None) -> None:
        """Start the next episode in these rows, or in those whose last one is over."""
        if rows := self._over if rows is None else rows:
            self.batch.restart(rows)
            self._forget(rows)

    def steps(
        self,
        act: Act,
        noises: Iterable[Any],
        max_length: float = math.inf,
        with_next_mask: bool = False,
    ) -> Iterator[tuple[Transitions, Outcome, dict[int, Figures]]]:
        """Each step's transitions `[N]`, its outcome, and the figures of episodes that ended."""
        batch, has_mask = self.batch, self.batch.task.is_masked
        layout = batch.task.observations
        deadline = int(self._began.min()) + max_length  # no episode is due to be cut before this
        for noise in noises:
            if self._over:
                self.restart()
            observation, held = batch.observation, self._carried
            mask: Any = batch.allowed() if has_mask else None
            action, applied, self._carried = act(observation, mask, held, noise)
            outcome = batch.step(applied)
            after, reward, ends, cuts, info, valid, cost, earlier = outcome
            action = action if earlier is None else earlier
            self._time, self.applied = self._time + 1, applied
            if layout.previous_action:
                observation = layout.with_previous(observation, held[PREVIOUS])
                after = layout.with_previous(after, self._carried[PREVIOUS])
            if type(valid) is not tuple and not np.all(valid):
                self._skip(np.logical_not(valid), held)
            if self._has_tallies:
                for row in range(batch.num_envs) if type(valid) is tuple else np.flatnonzero(valid):
                    self._tallies.add(int(row), info[row])
            if self._time >= deadline:
                cuts = np.logical_or(cuts, self._time - self._began >= max_length)
                deadline = int(self._began.min()) + max_length
            figures = {}
            if any(ends) or any(cuts):
                self._over = np.logical_or(ends, cuts).nonzero()[0].tolist()
                figures = {row: self.figures(row, outcome) for row in self._over}
            later = batch.next_allowed(after) if with_next_mask else ()
            cost = batch.costs(outcome) if cost is None else cost
            mask = mask if has_mask else ()
            step = (observation, action, reward, cost, after, ends, cuts, mask, later, valid, held)
            yield tuple.__new__(Transitions, step), outcome, figures  # half the constructor's time

    def figures(self, row: int, last: Outcome) -> Figures:
        """Those of the row's episode, if it ends with this outcome."""
        return self._tallies.figures(row, last.info[row])

    def state(self) -> list[State]:
        return [
            own
            | {
                "carried": {name: held[row].copy() for name, held in self._carried.items()},
                "steps": self._time - self._began[row],
                "tallies": self._tallies.values[row].copy(),
            }
            for row, own in enumerate(self.batch.state())
        ]

    def restore(self, states: list[State]) -> list[int]:
        """Gives the rows whose episode is lost, and which have to be started."""
        lost = self.batch.restore(states)
        for row in set(range(len(states))) - set(lost):
            state, tallies = states[row], self._tallies.values
            self._began[row] = self._time - int(state["steps"])
            # The config may have changed: a new carry starts blank, and a new tally is not known.
            fits = state["tallies"].shape == tallies[row].shape
            tallies[row] = state["tallies"] if fits else np.nan
            for name, held in self._carried.items():
                held[row] = state.get("carried", {}).get(name, 0)
        return lost

    def _skip(self, rows: np.ndarray, held: Carried) -> None:
        self._began += rows
        self._carried = {k: np.where(rows[:, None], held[k], x) for k, x in self._carried.items()}

    def _forget(self, rows: Any) -> None:
        self._carried, self._over = forgetting(self._carried, rows), []
        self._began[rows], self._tallies.values[rows] = self._time, 0
