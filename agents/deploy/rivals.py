"""From the names in `opponents` to players that fit their seats."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agents.acting.policy import Policy
from agents.config.environment import names_code
from agents.deploy.description import space_fault
from agents.deploy.folder import find_model, read_policy
from agents.envs.lookup import resolve
from agents.envs.source import EnvSource
from agents.envs.table import Table
from agents.errors import UsageError
from agents.games.opponents import RANDOM, opponent_of


def with_opponents(source: EnvSource) -> EnvSource:
    """Saved ones are read now, so that it does not matter if their runs go on."""
    given = source.opponents
    loaded = {k: _loaded(x) for k, x in given.items()} if isinstance(given, Mapping) else None
    return replace(source, opponents=_loaded(given) if loaded is None else loaded)


def check_opponents(table: Table, opponents: Any, takes_turns: bool) -> None:
    """With `takes_turns`, they also sit in the players' seats."""
    table.check_seats("opponents", opponents if isinstance(opponents, Mapping) else ())
    seats = [x for x in table.seats if takes_turns or x not in table.players]
    if not seats and opponents != RANDOM:
        raise UsageError(
            f"opponents has no seat, since the policy plays all of {table.seats} as a team. Name "
            "its own seats in players."
        )
    for seat in seats:
        player, spaces = opponent_of(seat, opponents), table.spaces_of(seat)
        if isinstance(player, Policy) and (fault := space_fault(player.description, *spaces)):
            raise UsageError(f"The opponent in the seat {seat!r} was trained on {fault}.")


def _loaded(opponent: Any) -> Any:
    if callable(opponent) or opponent == RANDOM:
        return opponent
    if names_code(opponent):
        return resolve(opponent)
    if (policy := read_policy(folder := find_model(opponent))) is None:
        raise UsageError(
            f"The actor in {folder} has layers of your own. As the opponent, give "
            "load_policy(folder, cfg), with the config that trained it."
        )
    return policy
