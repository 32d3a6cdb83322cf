"""Whole games of a policy or a controller against opponents, and how they came out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agents.collect.result import EndlessEpisode, Result
from agents.envs.checked import blaming
from agents.envs.info import means, numbers_in
from agents.envs.table import Table
from agents.games.opponents import Sitter, opponent_of
from agents.system.seeding import Stream, derive_seed

OUTCOMES = {"wins": 1, "draws": 0, "losses": -1}


def play_games(
    player: Any,
    table: Table,
    opponents: Any,
    games: int,
    seed: int,
    most_moves: float,
    must_end: bool = True,
    has_noise: bool = False,
    camera: Any = None,
) -> Result:
    """Where the players compete, it takes each of their seats in turn. Or else it takes them all.

    Its return is the mean over its seats, and it wins if that is above the mean of the others.
    """
    with blaming(lambda _: "The game failed in random play"):
        sides = [[seat] for seat in table.players] if table.competes else [table.players]
    own = {seat: Sitter(table, seat, player, has_noise) for seat in table.players}
    free = [x for x in table.seats if len(sides) > 1 or x not in table.players]
    rivals = {seat: Sitter(table, seat, opponent_of(seat, opponents)) for seat in free}
    seeds = [derive_seed(seed, Stream.EVALUATION, index) for index in range(games)]
    returns, lengths, outcomes = np.zeros((3, games))
    cut, infos = np.zeros(games, bool), list[Any]()
    for index, first in enumerate(seeds):
        side = sides[index % len(sides)]
        sitters = rivals | {seat: own[seat] for seat in side}
        with blaming(lambda _: f"The game failed in episode {len(infos)}"):
            earned, moves, said = _game(table, sitters, first, most_moves, camera)
        cut[index] = bool(table.due)
        if must_end and table.due:
            raise EndlessEpisode.after(most_moves)
        present = [seat for seat in side if seat in earned] or side
        returns[index], lengths[index] = (_mean(of, present) for of in (earned, moves))
        others = [seat for seat in earned if seat not in side]
        outcomes[index] = np.sign(returns[index] - _mean(earned, others)) if others else 0
        infos.append(means(numbers_in(said[seat]) for seat in present if seat in said))
    names = ["+".join(sides[index % len(sides)]) for index in range(games)]
    against: dict[str, Any] = {"seats": names, "outcomes": outcomes} if rivals else {}
    unknown = np.full(games, np.nan)
    return Result(returns, lengths, unknown, infos, seeds, cut, np.zeros((games, 0)), **against)


def _game(
    table: Table, sitters: dict[str, Sitter], seed: int, most_moves: float, camera: Any
) -> tuple[dict[str, Any], ...]:
    """For each seat that took part: its return, its moves, and its last `info`."""
    earned, moves, said = dict[str, float](), dict[str, int](), dict[str, Any]()
    rng, turns, time, seated = np.random.default_rng([seed, 1]), table.begin(seed), 0, set[str]()
    while True:
        for turn in turns:
            earned[turn.seat], said[turn.seat] = earned.get(turn.seat, 0) + turn.reward, turn.info
            if turn.is_last:
                seated.discard(turn.seat)
            elif turn.seat not in seated:
                seated.add(turn.seat)
                sitters[turn.seat].reset()
        is_over = not table.due or time >= most_moves
        if camera:
            camera.watch(table, 0, time, is_over)
        if is_over:
            return earned, moves, said
        moves |= {seat: moves.get(seat, 0) + 1 for seat in table.due}
        turns = table.move({seat: sitters[seat](turn, rng) for seat, turn in table.due.items()})
        time += 1


def _mean(values: dict[str, Any], seats: Sequence[str]) -> float:
    return float(np.mean([values.get(seat, 0) for seat in seats]))


def shares(outcomes: np.ndarray) -> dict[str, Any]:
    """Of wins, draws and losses, each with Wilson's 95% interval."""
    from scipy.stats import binomtest

    found: dict[str, Any] = {"games": len(outcomes)}
    for name, value in OUTCOMES.items():
        test = binomtest(int((outcomes == value).sum()), len(outcomes))
        found[name] = float(test.statistic)
        found[f"{name}_interval"] = list(map(float, test.proportion_ci(method="wilson")))
    return found


def outcome_figures(results: Sequence[Result]) -> dict[str, Any]:
    """Over all games that were not cut short, and by seat. Nothing if there was no opponent."""
    played = [x for x in results if x.outcomes is not None and not x.cut.all()]
    if not played:
        return {}
    outcomes = np.concatenate([np.array(x.outcomes)[~x.cut] for x in played])
    seats = np.concatenate([np.array(x.seats)[~x.cut] for x in played])
    by_seat = {str(seat): shares(outcomes[seats == seat]) for seat in dict.fromkeys(seats)}
    return shares(outcomes) | {"seats": by_seat}


def outcome_lines(figures: dict[str, Any]) -> list[str]:
    def in_words(of: dict[str, Any]) -> str:
        each = ((name, of[name], of[f"{name}_interval"]) for name in OUTCOMES)
        return ", ".join(f"{x:.0%} ({low:.0%} to {high:.0%}) {k}" for k, x, (low, high) in each)

    by_seat = figures.get("seats", {})
    lines = [f"  as {seat}, in {x['games']}: {in_words(x)}" for seat, x in by_seat.items()]
    return [f"With 95% intervals: {in_words(figures)}", *lines] if by_seat else []
