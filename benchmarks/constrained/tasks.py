"""The constrained tasks, and how a run on one is judged. No config holds a key of learning."""

from typing import Any, NamedTuple

import numpy as np

import agents
from agents.config.limits import column
from benchmarks.constrained import plants


class Task(NamedTuple):
    cfg: dict[str, Any]
    best: Any  # a safe rule, or a return


def _plant(name: str, steps: int) -> Task:
    kind, environment = getattr(plants, name), f"{plants.__name__}:{name}"
    return Task(
        {"environment": environment, "cost_limit": kind.limit, "total_steps": steps}, kind.rule
    )


_CIRCLE = {"environment": "agents/PointCircle-v0", "cost_limit": 5, "total_steps": 1_000_000}
TUNED_ON = {
    "threshold": _plant("Threshold", 400_000),
    "smooth": _plant("Smooth", 200_000),
    "rare": _plant("Rare", 400_000),
    "heat": _plant("Heat", 400_000),
    "tank": _plant("Tank", 400_000),
    "pumps": _plant("Pumps", 200_000),
    "crane": _plant("Crane", 200_000),
    "shuttle": _plant("Shuttle", 400_000),
    "point_circle": Task(_CIRCLE, 100),  # CPO's preset, on ten seeds
}
# These were first run when the defaults were frozen.
SET_ASIDE = {
    "billed": _plant("Billed", 400_000),
    "kiln": _plant("Kiln", 300_000),
    "lathe": _plant("Lathe", 400_000),
    "fields": _plant("Fields", 400_000),
    "dose": _plant("Dose", 100_000),
}
TASKS = TUNED_ON | SET_ASIDE


class Outcome(NamedTuple):
    over: float  # the share of iterations over a limit
    far_over: int  # how often one passed a limit by half of it, and so did the one before
    gain: float  # of the last policy, from 0 for the first one's return to 1 for the best
    used: float  # the last tenth's cost as a share of its limit, for the fullest one


def outcome(name: str, agent: Any, history: dict[str, list[Any]]) -> Outcome:
    task, limit = TASKS[name], TASKS[name].cfg["cost_limit"]
    limits = limit if isinstance(limit, dict) else {"": limit}
    costs = np.array([history[column("episode_cost", x)] for x in limits], float).T
    costs, bounds = costs[~np.isnan(costs[:, 0])], np.array([*limits.values()])
    is_far = (costs > 1.5 * bounds).any(axis=1)

    def played(player: Any) -> float:
        steps = 20_000 / next(x for x in history["episode_length"] if x)
        environment, episodes = task.cfg["environment"], min(round(steps), 2000)
        return agents.evaluate_policy(player, environment, episodes=episodes).mean_return

    first = next(x for x in history["episode_return"] if x is not None)
    best = played(task.best) if callable(task.best) else task.best
    late = costs[-len(costs) // 10 :].mean(axis=0)
    return Outcome(
        float((costs > bounds).any(axis=1).mean()),
        int((is_far[1:] & is_far[:-1]).sum()),
        float((played(agent) - first) / (best - first)),
        float(np.divide(late, bounds, out=np.where(late > 0, np.inf, 0), where=bounds > 0).max()),
    )
