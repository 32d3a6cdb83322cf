"""The mean episode cost J of each iteration, and the count of those over the limit."""

import logging
import math
from typing import Any, NamedTuple

import numpy as np

from agents.experience.episodes import Episodes
from agents.storage import State

log = logging.getLogger("agents")

# The spread of episode costs is taken over at least this many episodes, where there are as many.
_FEWEST_FOR_SPREAD = 20


class CostEstimate(NamedTuple):
    mean: float  # J
    error: float  # its standard error
    length: float  # T, the mean length of an episode


def estimate_cost(episodes: Episodes, step_costs: np.ndarray) -> CostEstimate | None:
    """J for the policy of the latest rollout, or None while no episode has ever ended.

    It is the mean over the episodes that ended in the rollout. If none did, those in progress
    are carried on to the usual length at the rollout's cost a step, and J is no less than the
    latest episodes showed: cost may come only late in an episode.
    """
    finished, recent, running = episodes.finished, episodes.recent, episodes.unfinished
    if not len(recent.costs):
        return None
    count = len(finished.costs) or min(len(running.costs), len(recent.costs))
    sample = finished if len(finished.costs) >= _FEWEST_FOR_SPREAD else recent
    costs, lengths = (x[-max(count, _FEWEST_FOR_SPREAD) :] for x in (sample.costs, sample.lengths))
    if len(finished.costs):
        mean = finished.costs.mean()
    else:
        remaining = np.maximum(lengths.mean() - running.lengths, 0)
        mean = max((running.costs + step_costs.mean() * remaining).mean(), costs[-count:].mean())
    spread = costs.std(ddof=1) if len(costs) > 1 else 0.0
    return CostEstimate(float(mean), float(spread) / math.sqrt(count), float(lengths.mean()))


class CostLedger:
    """Counts the iterations in which episodes ended, and those whose mean cost was too high."""

    def __init__(self, unit: float = 1.0) -> None:
        self.unit = unit  # of cost, in which the cost critic counts
        self.iterations = self.violations = 0
        self.starts_unsafe = False  # the latest iteration is the first that counts, and is over
        self._has_warned = False

    def enter(
        self, episodes: Episodes, step_costs: np.ndarray, limit: float
    ) -> tuple[CostEstimate | None, dict[str, Any]]:
        """Take in the latest rollout. Gives the estimate of J, and figures for the logs."""
        estimate, finished = estimate_cost(episodes, step_costs), episodes.finished
        is_over = bool(len(finished.costs) and finished.costs.mean() > limit)
        self.starts_unsafe = is_over and not self.iterations
        self.iterations += bool(len(finished.costs))
        self.violations += is_over
        if estimate is None and not self._has_warned:
            self._has_warned = True
            log.warning(
                f"No episode has ended in {int(episodes.unfinished.lengths.max()):,} steps of "
                "each environment, and the cost limit cannot guide learning until one does. "
                "Raise rollout to num_envs times an episode's length, or set clip_eplength."
            )
        figures = {
            "cost_limit": limit,
            "cost_estimate": estimate.mean if estimate else None,
            "violations": self.violations,
        }
        for name, values in (("return", finished.returns), ("cost", finished.costs)):
            figures[f"min_episode_{name}"] = min(values, default=None)
            figures[f"max_episode_{name}"] = max(values, default=None)
        return estimate, figures

    def remarks(self) -> list[str]:
        if not self.iterations:
            return []
        return [
            f"Over the cost limit in {self.violations} of the {self.iterations} iterations "
            f"in which episodes ended ({self.violations / self.iterations:.0%})."
        ]

    def state(self) -> State:
        return {"iterations": self.iterations, "violations": self.violations, "unit": self.unit}

    def restore(self, state: State) -> None:
        self.iterations, self.violations = int(state["iterations"]), int(state["violations"])
        self.unit = float(state.get("unit", self.unit))
