"""One environment's `reset` and `step`, with everything that they return checked."""

import math
from typing import Any

import gymnasium
import numpy as np

from agents.envs.flat_actions import FlatActions
from agents.envs.frames import Frames
from agents.envs.info import finite_number as finite_number
from agents.envs.masks import masking_of
from agents.envs.observations import Parts
from agents.errors import AgentsError, RunError, UsageError, summary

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
    env: gymnasium.Env[Any, Any], frames: Frames, action: Any, needs_cost: bool = False
) -> tuple[Parts, float, float, bool, bool, dict[str, Any]]:
    """(parts, reward, cost, terminated, truncated, info). A cost that is not reported is NaN."""
    observation, reward, terminated, truncated, info = env.step(action)
    cost = cost_in(info, needs_cost)
    reward = finite_number("reward", reward)
    return frames.encode(observation), reward, cost, bool(terminated), bool(truncated), info


def cost_in(info: dict[str, Any], is_needed: bool = False) -> float:
    """NaN if there is none. Unless one is needed, so is anything else that goes by that name."""
    if "cost" not in info:
        return math.nan
    try:
        return finite_number("cost", info["cost"])
    except UsageError:
        if is_needed:
            raise
        return math.nan


def check_reports_cost(env: gymnasium.Env[Any, Any], actions: FlatActions, name: str) -> None:
    """Take one step in the middle of the action space, and refuse it if it has no cost."""
    middle = actions.to_env(np.zeros((1, actions.action_size), np.float32))[0]
    try:
        checked_reset(env, 0)
        masking = masking_of(env)
        info = env.step(masking.an_allowed_action() if masking else middle)[4]
    except UsageError:
        raise
    except Exception as error:
        raise failure(f"The environment {name} failed at its first step", error) from error
    if "cost" not in info:
        raise UsageError(f"The environment {name} reports no cost. {NO_COST}")
    finite_number("cost", info["cost"])


def failure(where: str, error: Exception) -> RunError:
    """Say where an environment failed, and how."""
    return RunError(f"{where}: {error if isinstance(error, AgentsError) else summary(error)}")
