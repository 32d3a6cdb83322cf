"""Checks of what environments return, and the words for their faults."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium

from agents.config.limits import Names
from agents.envs.info import finite_number
from agents.errors import (
    AgentsError,
    BrokenContract,
    ControllerFailed,
    RunError,
    Terminated,
    UsageError,
    summary,
)

FAULTS = (Exception, SystemExit)  # a simulator may call sys.exit
NO_COST = (
    'Report one on every step as info["cost"], or as the third value of a six-value step, '
    "or add one with agents.envs.CostWrapper."
)


class EnvFailed(Exception):
    """The fault of one row of a batch."""

    def __init__(self, row: int, error: BaseException) -> None:
        self.row, self.error = row, error


def checked_reset(env: gymnasium.Env[Any, Any], seed: int | None) -> tuple[Any, dict[str, Any]]:
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise UsageError("reset() must return two values: (observation, info), with info a dict.")
    return result


def five_values(result: Any) -> Any:
    """Moves the cost of a six-value step into `info`, and refuses the old four-value step."""
    if len(result) in (5, 6) and not hasattr(result[-1], "items"):
        raise UsageError(
            f"step() gave {result[-1]!r} as its info. It must be a dict, such as {{}}."
        )
    if len(result) == 5:
        return result
    if len(result) == 6:
        observation, reward, cost, terminated, truncated, info = result
        return observation, reward, terminated, truncated, {**info, "cost": cost}
    raise UsageError(
        f"step() returned {len(result)} values. It must return five: (observation, reward, "
        "terminated, truncated, info). Split the old `done` into `terminated` and `truncated`."
    )


class FiveValues(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Goes under Gymnasium's wrappers, which unpack five."""

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        return result if len(result) == 5 and type(result[4]) is dict else five_values(result)


def cost_in(info: Mapping[str, Any], is_needed: bool = False, names: Names = ()) -> Any:
    """A number, or a list in the order of `names`.

    NaN if there is none. Unless one is needed, so is anything else that goes by that name.
    """
    if "cost" not in info:
        return [math.nan] * len(names) if names else math.nan
    cost = info["cost"]
    try:
        if names or (is_needed and isinstance(cost, Mapping)):
            check_cost_names(cost, names)
            return [finite_number(f"cost {name!r}", cost[name]) for name in names]
        return finite_number("cost", cost)
    except UsageError:
        if is_needed:
            raise
        return math.nan


def check_cost_names(cost: Any, names: Names) -> None:
    """Every cost must have a limit, and every limit a cost."""
    if not isinstance(cost, Mapping):
        raise UsageError(
            f"The cost is {cost!r}, but cost_limit names {_listed(names)}. Report a dict with "
            "those names, or make cost_limit one number."
        )
    if not names:
        raise UsageError(
            f"The cost is a dict of {_listed(cost)}, but cost_limit is one number. Give each a "
            f"limit, as in cost_limit={dict.fromkeys(cost, 25)}."
        )
    if cost.keys() != set(names):
        unlimited, absent = cost.keys() - names, names - cost.keys()
        faults = [f"there is no limit for the cost {_listed(unlimited)}"] * bool(unlimited)
        faults += [f"there is no cost for the limit {_listed(absent)}"] * bool(absent)
        raise UsageError(
            f'info["cost"] and cost_limit differ: {", and ".join(faults)}. Every step must '
            "report the names of cost_limit and no others, with 0 where nothing was spent."
        )


def _listed(names: Any) -> str:
    return " and ".join(sorted(map(repr, names))) or "nothing"


def no_cost(names: Names) -> str:
    return f"no cost{f' for the limit {_listed(names)}' * bool(names)}. {NO_COST}"


@contextmanager
def blaming(place: Callable[[int | None], str]) -> Iterator[None]:
    """Make any fault in the block a `RunError`. `place(row)` says where and when it came."""
    try:
        yield
    except FAULTS as fault:
        row, error = (fault.row, fault.error) if isinstance(fault, EnvFailed) else (None, fault)
        if isinstance(error, Terminated | ControllerFailed | BrokenContract):
            raise error from error.__cause__
        said = error if isinstance(error, AgentsError) else summary(error)
        said = f"It called sys.exit({error.code!r})." if isinstance(error, SystemExit) else said
        raise RunError(f"{place(row)}: {said}") from error
