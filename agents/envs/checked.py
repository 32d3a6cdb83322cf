"""One environment's `reset` and `step`, with everything that they return checked."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from agents.config.limits import Names
from agents.envs.info import finite_number as finite_number
from agents.envs.masks import masking_of
from agents.errors import AgentsError, RunError, UsageError, summary
from agents.spaces.actions import FlatActions
from agents.spaces.frames import Frames
from agents.spaces.observations import Parts

NO_COST = (
    'Report one on every step as info["cost"], or as the third value of a six-value step, '
    "or add one with agents.envs.CostWrapper."
)


def checked_reset(env: gymnasium.Env[Any, Any], seed: int | None) -> Any:
    """The first observation of an episode."""
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise UsageError("reset() must return two values: (observation, info), with info a dict.")
    return result[0]


def checked_step(
    env: gymnasium.Env[Any, Any],
    frames: Frames,
    action: Any,
    needs_cost: bool = False,
    cost_names: Names = (),
) -> tuple[Parts, float, Any, bool, bool, dict[str, Any]]:
    """(parts, reward, cost, terminated, truncated, info). A cost that is not reported is NaN."""
    observation, reward, terminated, truncated, info = env.step(action)
    cost = cost_in(info, needs_cost, cost_names)
    reward = finite_number("reward", reward)
    return frames.encode(observation), reward, cost, bool(terminated), bool(truncated), info


def cost_in(info: dict[str, Any], is_needed: bool = False, names: Names = ()) -> Any:
    """A number, or a list in the order of `names`.

    NaN if there is none. Unless one is needed, so is anything else that goes by that name.
    """
    if "cost" not in info:
        return [math.nan] * len(names) if names else math.nan
    cost = info["cost"]
    try:
        if names or isinstance(cost, Mapping):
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


def check_reports_cost(
    env: gymnasium.Env[Any, Any], actions: FlatActions, name: str, names: Names = ()
) -> None:
    """Refuse an environment whose first step lacks these costs."""
    try:
        info = first_info(env, actions)
    except UsageError:
        raise
    except Exception as error:
        raise failure(f"The environment {name} failed at its first step", error) from error
    if "cost" not in info:
        raise UsageError(f"The environment {name} reports {no_cost(names)}")
    cost_in(info, True, names)


def first_info(env: gymnasium.Env[Any, Any], actions: FlatActions) -> dict[str, Any]:
    """That of one step in the middle of the action space."""
    middle = actions.to_env(np.zeros((1, actions.action_size), np.float32))[0]
    checked_reset(env, 0)
    masking = masking_of(env)
    return env.step(masking.an_allowed_action() if masking else middle)[4]


def no_cost(names: Names) -> str:
    return f"no cost{f' for the limit {_listed(names)}' * bool(names)}. {NO_COST}"


def failure(where: str, error: Exception) -> RunError:
    """Say where an environment failed, and how."""
    return RunError(f"{where}: {error if isinstance(error, AgentsError) else summary(error)}")
