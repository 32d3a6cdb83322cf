"""Those who play the seats that the policy does not."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from agents.acting.controller import Controller
from agents.acting.policy import Policy
from agents.envs.table import Table, Turn
from agents.errors import ControllerFailed, UsageError

RANDOM = "random"


def opponent_of(seat: str, opponents: Any) -> Any:
    """By a value of the key `opponents`."""
    return opponents.get(seat, RANDOM) if isinstance(opponents, Mapping) else opponents


class Sitter:
    """One seat's player: `RANDOM`, a controller or a `Policy`, with a memory of its own."""

    def __init__(self, table: Table, seat: str, player: Any, has_noise: bool = True) -> None:
        self._table, self._seat, self._has_noise = table, seat, has_noise
        if isinstance(player, Policy):
            player = copy.copy(player.for_spaces(*table.spaces_of(seat)))
        elif callable(player):
            own = copy.deepcopy(player) if hasattr(player, "reset") else player
            player = Controller(own, table.spaces_of(seat)[1])
        self._player = player

    def reset(self) -> None:
        if callable(self._player):
            self._player.reset()

    def __call__(self, turn: Turn, rng: np.random.Generator) -> Any:
        player = self._player
        if not callable(player):
            return self._table.at_random(turn, rng)
        mask = self._table.mask(turn)
        try:
            if isinstance(player, Policy) and self._has_noise:
                return player.sample(turn.observation, rng, mask)
            return player(turn.observation, mask)
        except UsageError as error:
            raise ControllerFailed(f"In the seat {self._seat!r}: {error}") from error.__cause__
