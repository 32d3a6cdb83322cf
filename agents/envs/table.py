"""A PettingZoo game, parallel or turn-based, as a table at which seats take turns."""

import math
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from agents.envs.info import finite_number
from agents.envs.masks import MaskReader
from agents.errors import UsageError, suggestion
from agents.spaces.actions import FlatActions
from agents.spaces.masks import KEY as MASK
from agents.spaces.nested import OWN

STATE = "state"
_LARGEST_STATE = 4096  # a larger one is a picture, and would swamp a critic
_PROBED_GAMES, _PROBED_MOVES = 30, 2000


class Turn(NamedTuple):
    """What a seat is told when it is to move, or when it leaves."""

    seat: str
    observation: Any
    reward: float  # since its last move
    terminated: bool
    truncated: bool
    info: dict[str, Any]

    @property
    def is_last(self) -> bool:
        return self.terminated or self.truncated


class Table:
    """Seats go by their names as text. The spaces are those of the `players`."""

    spec = None

    def __init__(self, env: Any, players: Sequence[str] | None, action_mask: Any) -> None:
        self.env, self.metadata, self._how = env, getattr(env, "metadata", {}), action_mask
        self._is_parallel = isinstance(env, sys.modules["pettingzoo"].ParallelEnv)
        if not getattr(env, "possible_agents", None):
            raise UsageError("The game has no possible_agents. List every seat that can be taken.")
        self._ids = {str(agent): agent for agent in env.possible_agents}
        self.seats, self.due = list(self._ids), dict[str, Turn]()
        self.check_seats("players", players or ())
        self.players = [seat for seat in self.seats if seat in (players or self.seats)]
        self.observation_space, self.action_space = self.spaces_of(first := self.players[0])
        for seat in self.players:
            if (own := self.spaces_of(seat)) != self.spaces_of(first):
                raise UsageError(
                    f"One policy cannot play both {first!r}, with the spaces "
                    f"{self.spaces_of(first)}, and {seat!r}, with {own}. Name seats that are alike "
                    "in players, and the rest are played by opponents."
                )
        self.actions = {x: FlatActions(self.spaces_of(x)[1], False) for x in self.seats}
        self._readers: dict[str, MaskReader] = {}

    def check_seats(self, key: str, names: Any) -> None:
        for name in (x for x in names if x not in self.seats):
            hint = suggestion(name, self.seats) + f" The seats are {self.seats}."
            raise UsageError(f"{key} names the seat {name!r}, which the game lacks.{hint}")

    def spaces_of(self, seat: str) -> tuple[Any, Any]:
        return self.env.observation_space(self._ids[seat]), self.env.action_space(self._ids[seat])

    def begin(self, seed: int) -> list[Turn]:
        """Start a game. Gives the turns that follow, as `move` does."""
        result, self.due = self.env.reset(seed=seed), {}
        if not self._is_parallel:
            return self._next_turns()
        if not (isinstance(result, tuple) and len(result) == 2):
            raise UsageError("reset() must return two values: (observations, infos).")
        return self._all_turns(result[0], {}, {}, {}, result[1])

    def move(self, actions: Mapping[str, Any]) -> list[Turn]:
        """Act for the seats in `due`. Gives the turns of those who leave, and are due next."""
        if self._is_parallel:
            return self._all_turns(*self.env.step({self._ids[k]: x for k, x in actions.items()}))
        self.env.step(*actions.values())
        return self._next_turns()

    def mask(self, turn: Turn, is_needed: bool = False) -> Any:
        """Flat, or None if the game has none for this seat."""
        if not self.actions[turn.seat].mask_size and not is_needed:
            return None
        if turn.seat not in self._readers:
            self._readers[turn.seat] = MaskReader(self._how or True, self.actions[turn.seat].space)
        reader = self._readers[turn.seat]
        if is_needed or reader.key is None or reader.is_in(turn.info, turn.observation):
            return reader.read(self.env, turn.observation, turn.info)
        return None

    def at_random(self, turn: Turn, rng: np.random.Generator) -> Any:
        actions, mask = self.actions[turn.seat], self.mask(turn)
        if actions.continuous_actions.size:
            actions = self._scaled[turn.seat]
        drawn = actions.uniform(actions.draw_uniform(rng, 1), None if mask is None else mask[None])
        return actions.to_env(drawn)[0]

    @cached_property
    def offers_mask(self) -> bool:
        holders = (x for turn in self.begin(0) for x in (turn.info, turn.observation))
        return any(isinstance(x, Mapping) and MASK in x for x in holders)

    @cached_property
    def competes(self) -> bool:
        """Whether the players' gains cancel, for the most part, in random play."""
        rng, totals, moves = np.random.default_rng(0), list[list[float]](), 0
        while len(self.players) > 1 and len(totals) < _PROBED_GAMES and moves < _PROBED_MOVES:
            earned, turns = dict.fromkeys(self.seats, 0.0), self.begin(len(totals))
            for _ in range(_PROBED_MOVES // 4):
                for turn in turns:
                    earned[turn.seat] += turn.reward
                if not self.due:
                    break
                moves += len(self.due)
                turns = self.move({k: self.at_random(x, rng) for k, x in self.due.items()})
            totals.append([earned[seat] for seat in self.players])
        if not totals:
            return False
        return bool(np.var(np.sum(totals, axis=1)) < 0.5 * np.var(totals, axis=0).sum())

    @property
    def has_state(self) -> bool:
        """Whether the game offers one that a critic can read beside a seat's own observation."""
        space, own = getattr(self.env, "state_space", None), self.observation_space
        is_taken = isinstance(own, spaces.Dict) and STATE in own.spaces
        is_small = isinstance(space, spaces.Box) and math.prod(space.shape) <= _LARGEST_STATE
        return is_small and not is_taken

    def space_with_state(self) -> spaces.Dict:
        own = self.observation_space
        pairs = own.items() if isinstance(own, spaces.Dict) else [(OWN, own)]
        return spaces.Dict([*pairs, (STATE, self.env.state_space)])

    def with_state(self, observation: Any, state: Any) -> dict[str, Any]:
        is_dict = isinstance(self.observation_space, spaces.Dict)
        return {**(observation if is_dict else {OWN: observation}), STATE: state}

    def render(self, row: int = 0) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    @cached_property
    def _scaled(self) -> dict[str, FlatActions]:
        return {seat: FlatActions(of.space) for seat, of in self.actions.items()}

    def _next_turns(self) -> list[Turn]:
        env, turns, self.due = self.env, list[Turn](), {}
        while env.agents:
            turns.append(turn := self._turn(env.agent_selection, *env.last()))
            if not turn.is_last:
                self.due = {turn.seat: turn}
                break
            env.step(None)
        return turns

    def _all_turns(self, seen: Any, rewards: Any, ends: Any, cuts: Any, infos: Any) -> list[Turn]:
        before, present, turns = self.due, set(self.env.agents), list[Turn]()
        for seat, agent in self._ids.items():
            if agent in present or seat in before:
                has_left, is_cut = agent not in present, bool(cuts.get(agent))
                observation = seen[agent] if agent in seen or not has_left else before[seat][1]
                is_over = bool(ends.get(agent)) or (has_left and not is_cut)
                told = (observation, rewards.get(agent, 0), is_over, is_cut, infos.get(agent, {}))
                turns.append(self._turn(agent, *told))
        self.due = {turn.seat: turn for turn in turns if not turn.is_last}
        return turns

    def _turn(self, agent: Any, seen: Any, reward: Any, ends: Any, is_cut: Any, info: Any) -> Turn:
        if (seat := str(agent)) not in self._ids:
            raise UsageError(f"The seat {seat!r} has a turn, but is not in possible_agents.")
        paid = finite_number(f"reward of {seat}", reward)
        return Turn(seat, seen, paid, bool(ends), bool(is_cut), info)
