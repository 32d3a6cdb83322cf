"""The logs: a plant, and operators who take turns at it, each with a rule and some noise."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from benchmarks.constrained.plants import Tank
from benchmarks.diagnosis.plants import blind
from benchmarks.suite.plants import Crane, Oven, Reactor, Stock

Rule = Callable[[Any], Any]
ROWS = 30_000


class Logged(NamedTuple):
    make: Callable[[], gymnasium.Env[Any, Any]]
    operators: list[tuple[Rule, float]]  # noise is a share of the range, or the chance of a slip
    good_rule: Rule
    cost_limit: float | None = None


def _heater(seen: Any) -> Any:
    """Proportional, and without the offset that the wanted temperature needs."""
    return [1300 + 25 * (seen[-1] - seen[-2])]


def _warmer(seen: Any) -> Any:
    return [10 * (seen[-1] - 293) + 60 * (seen[-1] - seen[-2])]


def _coolant(seen: Any) -> Any:
    return [300 + 3 * (seen[2] - seen[1])]


def _trolley(seen: Any) -> Any:
    return [-0.0002 * seen[0]]


def _orders(seen: Any) -> Any:
    return min(max(round((190 - seen.sum()) / 10), 0), 7)


def _pump(seen: Any) -> Any:
    return [2.3 + 0.5 * (5.2 - seen[0])]


def _bold_pump(seen: Any) -> Any:
    return [2.65 + 1.0 * (7 - seen[0])]


LOGS = {
    "oven-poor": Logged(Oven, [(_heater, 0.15)], Oven.rule),
    "oven-mixed": Logged(Oven, [(_heater, 0.2), (Oven.rule, 0.1)], Oven.rule),
    "oven-lagged": Logged(lambda: blind("Oven", [1, 2]), [(_heater, 0.15)], _warmer),
    "reactor-poor": Logged(Reactor, [(_coolant, 0.1)], Reactor.rule),
    "reactor-good": Logged(Reactor, [(Reactor.rule, 0.05)], Reactor.rule),
    "crane-mixed": Logged(Crane, [(_trolley, 0.2), (Crane.rule, 0.15)], Crane.rule),
    "stock-poor": Logged(Stock, [(_orders, 0.4)], Stock.rule),
    "stock-good": Logged(Stock, [(Stock.rule, 0.15)], Stock.rule),
    "tank-costly": Logged(Tank, [(_pump, 0.15), (_bold_pump, 0.1)], Tank.rule, 5),
    "oven-unvaried": Logged(Oven, [(_heater, 0)], Oven.rule),
    "stock-unvaried": Logged(Stock, [(_orders, 0)], Stock.rule),
}


def within(rule: Rule, space: Any, shift: float = 0.0) -> Rule:
    """The rule inside the plant's bounds, and moved by a share of their range."""
    if isinstance(space, Discrete):
        return lambda seen: int(np.clip(rule(seen) + round(shift * space.n), 0, space.n - 1))
    move = shift * (space.high - space.low)
    return lambda seen: np.clip(np.float32(rule(seen)) + move, space.low, space.high)


def write_log(name: str, path: Path) -> dict[str, Any]:
    """Gives the options of `fit_simulator`."""
    logged, rng, rows = LOGS[name], np.random.default_rng(0), list[Any]()
    env: Any = logged.make()
    space, episode = env.action_space, 0
    while len(rows) < ROWS:
        rule, noise = logged.operators[episode % len(logged.operators)]
        seen, ended = env.reset(seed=10**6 + episode)[0], False
        while not ended:
            if isinstance(space, Box):
                action = within(rule, space, rng.normal(0, noise))(seen)
            else:
                action = rng.integers(space.n) if rng.random() < noise else rule(seen)
            after, reward, *ends, info = env.step(action)
            rows.append([episode, *seen, *np.ravel(action), reward, info.get("cost", 0)])
            seen, ended = after, any(ends)
        episode += 1
    observed = [f"x{index}" for index in range(len(seen))]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["episode", *observed, "u", "reward", "cost"], *rows])
    options = {"observe": observed, "act": "u", "reward": "reward", "episode": "episode"}
    return options | {"discrete": isinstance(space, Discrete), "cost": logged.cost_limit and "cost"}
