"""One copy of a game in training: who sits where, and the moves that are not the learner's."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from agents.acting.behaviour import Behaviour
from agents.acting.description import PolicyDescription
from agents.envs.table import STATE, Table, Turn
from agents.games.opponents import Sitter, opponent_of
from agents.spaces.frames import Frames
from agents.spaces.observations import Parts
from agents.spaces.task import Task
from agents.system.seeding import Stream, derive_seed
from agents.system.storage import State

FIXED_SHARE = 0.1  # of the games, where players compete. These say how well it plays.


class Rival(IntEnum):
    """Who has the other players' seats."""

    LATEST = 0
    FIXED = 1
    EARLIER = 2


@dataclass(frozen=True)
class Seating:
    """What a run knows of its game."""

    players: int  # how many
    competes: bool
    self_play: float = 0.0


class OffScript(Exception):
    """A replay has gone another way."""


class Match:
    """`learners` are the seats whose moves come from outside, in this game."""

    def __init__(
        self,
        table: Table,
        task: Task,
        policy: PolicyDescription,
        seating: Seating,
        opponents: Any,
        seeds: tuple[int, int],
    ) -> None:
        """`seeds` are the run's, and this copy's number."""
        self.table, self._task, self._policy, self._seating = table, task, policy, seating
        seats = table.seats if seating.competes else set(table.seats) - set(table.players)
        self._fixed = {x: Sitter(table, x, opponent_of(x, opponents)) for x in seats}
        self._reads_state = STATE in task.observations.critic_only and table.has_state
        self._seeds, self._episode = seeds, -1
        self.pool: Mapping[int, Behaviour] = {}
        self._script: Iterator[np.ndarray] | None = None

    def begin(self, lineup: Any = None) -> list[tuple[Turn, Parts, Any]]:
        """Gives what `move` does."""
        self._episode += 1
        seed = derive_seed(self._seeds[0], Stream.RESET, self._seeds[1], self._episode)
        self._fixed_rng, self._rng = (np.random.default_rng([seed, x]) for x in (1, 2))
        self._lineup = self._drawn_lineup() if lineup is None else lineup
        self.rival, players = Rival(self._lineup[0]), self.table.players
        self.learners = players if self.rival is Rival.LATEST else [players[self._lineup[1]]]
        self._earlier = set(players) - set(self.learners) if self.rival is Rival.EARLIER else set()
        self._frames: dict[str, Frames] = {}
        self._seen: dict[str, tuple[Parts, Any]] = {}
        self._carried: dict[str, Any] = {}
        self._moves: list[np.ndarray] = []
        for sitter in self._fixed.values():
            sitter.reset()
        return self._until_a_learner(self.table.begin(seed))

    def move(self, actions: Mapping[str, np.ndarray]) -> list[tuple[Turn, Parts, Any]]:
        """Play on until a learner is due or the game is over.

        Gives the learners' turns in between, each with its observation's parts and its mask.
        """
        return self._until_a_learner(self.table.move(self._members(actions)))

    @property
    def due(self) -> list[str]:
        return [seat for seat in self.table.due if seat in self.learners]

    def state(self) -> State:
        moves = np.array(self._moves, np.float32).reshape(-1, self._task.actions.action_size)
        places = {str(self.table.seats.index(seat)): x for seat, x in self._carried.items()}
        draws = json.dumps(self._rng.bit_generator.state)
        lineup = {"episode": self._episode, "lineup": np.array(self._lineup)}
        return lineup | {"moves": moves, "memories": places, "draws": draws}

    def replay(self, state: State) -> Iterator[tuple[dict[str, np.ndarray], Any]]:
        """Go through the saved game again. Gives each of the learners' moves, and its turns."""
        self._episode, self._script = int(state["episode"]) - 1, iter(state["moves"])
        try:
            yield {}, self.begin(state["lineup"].tolist())
            while len(self._moves) < len(state["moves"]) and (due := self.due):
                count, turns = len(self._moves), self.move({})
                taken = dict(zip(self._order, self._moves[count:], strict=False))
                yield {seat: taken[seat] for seat in due}, turns
        finally:
            self._script = None
        if len(self._moves) != len(state["moves"]) or not self.due:
            raise OffScript
        self._rng.bit_generator.state = json.loads(str(state["draws"]))
        self._carried = {self.table.seats[int(i)]: x for i, x in state.get("memories", {}).items()}

    def _drawn_lineup(self) -> list[int]:
        """The rival, the learner's place among the players, and the earlier version's step."""
        chance, seating = self._rng.random(), self._seating
        place, fixed = int(self._rng.integers(seating.players)), FIXED_SHARE * seating.competes
        if chance < fixed:
            return [Rival.FIXED, place, 0]
        if self.pool and chance < fixed + seating.self_play:
            return [Rival.EARLIER, place, int(self._rng.choice(list(self.pool)))]
        return [Rival.LATEST, place, 0]

    def _until_a_learner(self, turns: list[Turn]) -> list[tuple[Turn, Parts, Any]]:
        told = []
        while True:
            state = self.table.env.state() if self._reads_state else None
            for turn in turns:
                if turn.seat in self.learners or turn.seat in self._earlier:
                    self._seen[turn.seat] = seen = self._encoded(turn, state)
                    told += [(turn, *seen)] * (turn.seat in self.learners)
                if turn.is_last:  # if it joins again, that is a new episode
                    self._frames.pop(turn.seat, None)
                    self._carried.pop(turn.seat, None)
            if self.due or not self.table.due:
                return told
            turns = self.table.move(self._members({}))

    def _encoded(self, turn: Turn, state: Any) -> tuple[Parts, Any]:
        task, observation, mask = self._task, turn.observation, None
        if state is not None:
            observation = self.table.with_state(observation, state)
        if turn.seat not in self._frames:
            self._frames[turn.seat] = Frames(task.observations)
        # Copies, since many games write their next observation over this one.
        parts = tuple(np.array(x[None]) for x in self._frames[turn.seat].encode(observation))
        if task.is_masked and turn.terminated:
            return parts, np.zeros((1, task.actions.mask_size), bool)
        try:
            mask = self.table.mask(turn, is_needed=True)[None] if task.has_mask else None
        except ValueError:
            if not turn.is_last:
                raise
            mask = np.zeros((1, task.actions.mask_size), bool)
        mask = task.allowed(parts, mask)
        if task.observations.sets and mask is not None and not (turn.is_last or mask.any()):
            raise task.no_choice()
        return parts, mask

    def _members(self, given: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """The action of each seat that is due, as the game takes it."""
        members, own = {}, []
        for seat, turn in self.table.due.items():
            if seat in self.learners or seat in self._earlier:
                action = given[seat] if seat in given else self._own_move(seat)
                members[seat] = self._task.actions.to_env(action[None])[0]
                self._moves.append(action)
                own.append(seat)
            else:
                members[seat] = self._fixed[seat](turn, self._fixed_rng)
        if not set(own).isdisjoint(self.learners):
            self._order = own
        return members

    def _own_move(self, seat: str) -> np.ndarray:
        parts, mask = self._seen[seat]
        if self._script is not None:
            action = next(self._script, None)
            if action is None or not (
                mask is None or self._task.actions.allowed(mask, action[None])
            ):
                raise OffScript
            return action
        # A version that has left the pool in the middle of a game hands over to the nearest.
        behaviour = self.pool[min(self.pool, key=lambda step: abs(step - self._lineup[2]))]
        held = self._carried.get(seat) or self._policy.blank(1)
        noise = behaviour.description.draw(self._rng, 1)
        _, actions, self._carried[seat] = behaviour.act(parts, mask, held, noise)
        return actions[0]
