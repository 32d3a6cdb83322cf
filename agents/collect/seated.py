"""Rollouts of games, in which each row is a seat."""

from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from agents.acting.description import PolicyDescription
from agents.collect.host import HostCollector
from agents.collect.setup import EnvSetup
from agents.collect.transitions import RIVAL, Request, Rollout, combined
from agents.games.match import Match
from agents.games.seats import Seats


def host_collector(
    setup: EnvSetup, policy: PolicyDescription, rows: Sequence[int]
) -> HostCollector:
    return (SeatCollector if setup.seating else HostCollector)(setup, policy, rows)


class SeatCollector(HostCollector):
    """Each copy of the game takes its own share of the steps, so that workers change no bit."""

    def _make(self) -> Seats:
        setup, matches = self._setup, []
        assert setup.seating
        for first in self._indices[:: setup.seating.players]:
            table = self._closing.enter_context(setup.source.make())
            how = (setup.seating, setup.source.opponents, (setup.resets.seed, first))
            matches.append(Match(table, setup.task, self._policy, *how))
        self._seats = Seats(matches, setup.task)
        return self._seats

    def _noise(self, request: Request) -> Iterator[np.ndarray]:
        draw, steps = request.behaviour.description.draw, request.steps_per_env
        rngs = [request.rng(self._setup.resets.seed, index) for index in self._indices]
        return chain.from_iterable(
            np.stack([draw(x, steps) for x in rngs], 1) for _ in repeat(None)
        )

    def _step_by_step(self, request: Request, noise: Any) -> Rollout:
        setup, loop, seats = self._setup, self._loop, self._seats
        players = seats.num_envs // len(seats.matches)
        share = request.steps_per_env * players
        # The end of a game completes several steps at once. Replay keeps them all, and owes less.
        seats.wanted = [share + left * setup.has_replay for left in seats.wanted]
        for match in seats.matches:
            match.pool = request.earlier
        fields, infos, rivals = list[Any](), list[Any](), [seats.rivals]
        for step, _, figures in loop.steps(
            request.behaviour.act, noise, np.inf, setup.with_next_mask
        ):
            fields += step
            if figures:
                infos += figures.values()
                loop.restart()
            if max(seats.wanted) <= 0:
                break
            rivals.append(seats.rivals)
            loop.reached = min(loop.reached + 1, request.steps_per_env - 1)
        played = self._joined(fields, [])
        played.extras[RIVAL] = np.array(rivals)
        return Rollout(_closed_up(played, share + players - 1), infos)


def _closed_up(played: Any, length: int) -> Any:
    """`[length, N]`, with each row's steps first, and then zeros."""
    valid = played.valid
    (time, row), place = np.nonzero(valid), (valid.cumsum(axis=0) - 1)[valid]

    def moved(arrays: Any) -> np.ndarray:
        closed = np.zeros((length, *arrays[0].shape[1:]), arrays[0].dtype)
        closed[place, row] = arrays[0][time, row]
        return closed

    return combined(moved, [played])
