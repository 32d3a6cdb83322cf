"""The seats of several copies of a game, as a batch.

A row's step runs from its move to its next turn, or to its leaving. Until then the row is not
valid, and keeps the observation of its move.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from agents.envs.batch import EnvBatch, Outcome
from agents.envs.checked import FAULTS, EnvFailed
from agents.envs.resumable import MAX_REPLAY_STEPS
from agents.envs.wrapping import call
from agents.errors import UsageError
from agents.games.match import Match, OffScript
from agents.spaces.task import Task
from agents.system.storage import State, in_order, numbered

_MOST_WITHOUT_A_MOVE = 1000  # games in a row


class Seats(EnvBatch):
    """A copy pauses once its rows have taken the steps in `wanted`."""

    can_cut = False

    def __init__(self, matches: Sequence[Match], task: Task) -> None:
        self.matches, self.task, players = matches, task, matches[0].table.players
        self._size, self.num_envs = len(players), len(matches) * len(players)
        self._places = {seat: place for place, seat in enumerate(players)}
        self.observation = task.observations.allocate(count := self.num_envs)
        self._masks = np.ones((count, task.actions.mask_size), bool)
        self._taken = np.zeros((count, task.actions.action_size), np.float32)
        self._has_moved = [False] * count
        self._owed = [0.0] * count  # what a row was paid before its first move
        self._is_over = [True] * len(matches)
        self.wanted = [0] * len(matches)
        self.rivals = np.zeros(count, np.int8)  # the `Rival` in each row's game

    def reset(self, seeds: Sequence[int]) -> None:
        self._is_over = [True] * len(self.matches)
        self.restart(list(range(self.num_envs)))

    def restart(self, rows: list[int]) -> None:
        """A row that has left waits for the end of its game."""
        for index in sorted({row // self._size for row in rows}):
            if self._is_over[index]:
                self._detach()
                self._begin(index)

    def step(self, actions: np.ndarray) -> Outcome:
        self._detach()
        outcome = self._blank_outcome()
        for index, match in enumerate(self.matches):
            if self.wanted[index] <= 0:
                continue
            first = index * self._size
            moves = {seat: actions[first + self._places[seat]] for seat in match.due}
            try:
                turns = match.move(moves)
            except FAULTS as error:
                raise EnvFailed(first, error) from error
            self.wanted[index] -= (steps := self._note(index, moves, turns, outcome))
            rows = slice(first, first + self._size)
            has_ended = steps and (outcome.terminated[rows] | outcome.truncated[rows]).any()
            if self._is_over[index] and not has_ended:  # so nobody will ask for a restart
                self._begin(index)
        return outcome

    def raw_observation(self, row: int) -> Any:
        raise UsageError("The seats of a game keep no raw observations.")

    def allowed(self) -> np.ndarray:
        return self._masks

    def next_allowed(self, after: Any) -> np.ndarray:
        return self._next_masks

    def offered_mask(self) -> str | None:
        return None

    def set_attributes(self, values: Mapping[str, Any]) -> None:
        pass

    def call(self, name: str, arguments: Any, keywords: Any) -> list[Any]:
        return [call(x.table.unwrapped, name, arguments, keywords) for x in self.matches]

    def state(self) -> list[State]:
        states: list[State] = [{} for _ in range(self.num_envs)]
        for index, match in enumerate(self.matches):
            own: State = match.state() | {
                "wanted": self.wanted[index],
                "seen": numbered(self._seen(index)),
            }
            states[index * self._size] = own if len(own["moves"]) <= MAX_REPLAY_STEPS else {}
        return states

    def restore(self, states: list[State]) -> list[int]:
        lost: list[int] = []
        for index, state in enumerate(states[:: self._size]):
            if not ("episode" in state and self._replayed(index, state)):
                self._is_over[index] = True
                lost += range(index * self._size, (index + 1) * self._size)
        return lost

    def _replayed(self, index: int, state: State) -> bool:
        try:
            for moves, turns in self.matches[index].replay(state):
                self._note(index, moves, turns, self._blank_outcome())
        except OffScript:
            return False
        except FAULTS as error:
            raise EnvFailed(index * self._size, error) from error
        self.wanted[index] = int(state["wanted"])
        return all(map(np.array_equal, self._seen(index), in_order(state["seen"])))

    def _seen(self, index: int) -> list[np.ndarray]:
        rows = [index * self._size + self._places[seat] for seat in self.matches[index].due]
        return [part[rows] for part in self.observation]

    def _detach(self) -> None:
        """Arrays that have been handed out are never written to again."""
        self.observation = tuple([part.copy() for part in self.observation])
        self._masks, self.rivals = self._masks.copy(), self.rivals.copy()

    def _blank_outcome(self) -> Outcome:
        count = self.num_envs
        ends, cuts, valid = np.zeros((3, count), bool)
        self._next_masks, taken = np.zeros_like(self._masks), np.zeros_like(self._taken)
        after, no_cost = self.task.observations.allocate(count), np.full(count, np.nan)
        return Outcome(after, np.zeros(count), ends, cuts, [{}] * count, valid, no_cost, taken)

    def _begin(self, index: int) -> None:
        first = index * self._size
        for _ in range(_MOST_WITHOUT_A_MOVE):
            self._has_moved[first : first + self._size] = [False] * self._size
            self._owed[first : first + self._size] = [0.0] * self._size
            try:
                self._note(index, {}, self.matches[index].begin(), None)
            except FAULTS as error:
                raise EnvFailed(first, error) from error
            if not self._is_over[index]:
                return
        raise UsageError(f"No seat in players had a move in {_MOST_WITHOUT_A_MOVE} games running.")

    def _note(self, index: int, moves: Mapping[str, Any], turns: Any, outcome: Any) -> int:
        """Gives the number of steps that these turns complete."""
        match, first, steps = self.matches[index], index * self._size, 0
        for seat, action in moves.items():
            row = first + self._places[seat]
            self._taken[row], self._has_moved[row] = action, True
        for turn, parts, mask in turns:
            row = first + self._places[turn.seat]
            self._owed[row] += turn.reward
            if self._has_moved[row]:
                steps, self._has_moved[row] = steps + 1, False
                outcome.valid[row], outcome.reward[row] = True, self._owed[row]
                outcome.terminated[row], outcome.truncated[row] = turn.terminated, turn.truncated
                outcome.info[row], outcome.action[row] = turn.info, self._taken[row]
                self._owed[row] = 0.0
                _put(outcome.next_observation, self._next_masks, row, parts, mask)
            if turn.is_last:
                self._owed[row] = 0.0
            else:
                _put(self.observation, self._masks, row, parts, mask)
                self.rivals[row] = match.rival
        self._is_over[index] = not match.table.due
        return steps


def _put(observation: Any, masks: np.ndarray, row: int, parts: Any, mask: Any) -> None:
    for stored, part in zip(observation, parts, strict=True):
        stored[row] = part[0]
    if mask is not None:
        masks[row] = mask[0]
