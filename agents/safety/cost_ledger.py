"""The mean episode cost J of each iteration, and the count of those over the limit."""

import logging
import math
from typing import Any, NamedTuple

import numpy as np

from agents.collect.episodes import Episodes
from agents.config.limits import Names, column, from_array, in_words
from agents.system.storage import State

log = logging.getLogger("agents")

# The spread of episode costs is taken over at least this many episodes, where there are as many.
_FEWEST_FOR_SPREAD = 20


class CostEstimate(NamedTuple):
    """Like all else that each cost has, the first two are numbers, or `[C]` for named costs."""

    mean: Any  # J
    error: Any  # its standard error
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
        mean = finished.costs.mean(axis=0)
    else:
        remaining = np.maximum(lengths.mean() - running.lengths, 0).mean()
        carried_on = running.costs.mean(axis=0) + step_costs.mean(axis=(0, 1)) * remaining
        mean = np.maximum(carried_on, costs[-count:].mean(axis=0))
    spread = costs.std(axis=0, ddof=min(len(costs) - 1, 1))
    return CostEstimate(mean, spread / math.sqrt(count), float(lengths.mean()))


class CostLedger:
    """Counts the iterations in which episodes ended, and those whose mean cost was too high."""

    def __init__(self, unit: Any = 1.0, names: Names = (), gamma: float = 1.0) -> None:
        self.names, self._gamma = names, gamma
        # Critics count cost in this, so that the environment's own unit does not matter.
        self.unit: Any = np.array(unit, float)
        self.is_settled = np.zeros(np.shape(unit), bool)
        self.iterations = self.violations = 0
        self._violations_of = np.zeros(len(names), int)
        self.starts_unsafe = False  # the latest iteration is the first that counts, and is over
        self._has_warned = False

    def enter(
        self, episodes: Episodes, step_costs: np.ndarray, limit: Any
    ) -> tuple[CostEstimate | None, dict[str, Any]]:
        """Take in the latest rollout. Gives the estimate of J, and figures for the logs."""
        estimate, finished = estimate_cost(episodes, step_costs), episodes.finished
        self.starts_unsafe = False
        if estimate and len(finished.costs):
            is_over = estimate.mean > limit
            self.starts_unsafe = bool(is_over.any() and not self.iterations)
            self.iterations += 1
            self.violations += bool(is_over.any())
            self._violations_of = self._violations_of + is_over
            self._settle_unit(estimate, limit)
        if estimate is None and not self._has_warned:
            self._has_warned = True
            log.warning(
                f"No episode has ended in {int(episodes.unfinished.lengths.max()):,} steps of "
                "each environment, and the cost limit cannot guide learning until one does. "
                "Raise rollout to num_envs times an episode's length, or set clip_eplength."
            )
        figures = self.columns(cost_limit=limit, cost_estimate=estimate and estimate.mean)
        figures["violations"] = self.violations
        figures |= self.columns(violations=self._violations_of) if self.names else {}
        figures["min_episode_return"] = min(finished.returns, default=None)
        figures["max_episode_return"] = max(finished.returns, default=None)
        costs = finished.costs
        least, most = (costs.min(axis=0), costs.max(axis=0)) if len(costs) else (None, None)
        return estimate, figures | self.columns(min_episode_cost=least, max_episode_cost=most)

    @property
    def was_ever_safe(self) -> bool:
        return self.violations < self.iterations

    def columns(self, **figures: Any) -> dict[str, Any]:
        """Figures that each cost has, as columns of the logs. None leaves its cells empty."""
        names = self.names or ("",)
        return {
            column(stem, name): None if values is None else np.ravel(values)[index].item()
            for stem, values in figures.items()
            for index, name in enumerate(names)
        }

    def scale(self, limit: Any) -> Any:
        """What J − d is a share of."""
        return np.where(limit > 0, limit, self.unit)

    def _settle_unit(self, estimate: CostEstimate, limit: Any) -> None:
        """So that a critic's values are near 1 at the limit, or at the first J if that is 0."""
        size = np.where(limit > 0, limit, np.abs(estimate.mean))
        is_due = ~self.is_settled & (size > 0)
        self.unit = np.where(is_due, size / max(estimate.length * (1 - self._gamma), 1), self.unit)
        self.is_settled = self.is_settled | is_due

    def remarks(self) -> list[str]:
        if not self.iterations:
            return []
        each = (
            f": {in_words(from_array(self._violations_of, self.names), 'd')}" if self.names else ""
        )
        return [
            f"Over {'a' if each else 'the'} cost limit in {self.violations} of the "
            f"{self.iterations} iterations in which episodes ended "
            f"({self.violations / self.iterations:.0%}){each}."
        ]

    def state(self) -> State:
        counts = {"iterations": self.iterations, "violations": self.violations}
        units = {"unit": self.unit, "is_settled": self.is_settled}
        return counts | units | {"violations_of": self._violations_of}

    def restore(self, state: State) -> None:
        self.iterations, self.violations = int(state["iterations"]), int(state["violations"])
        self._violations_of = state["violations_of"]
        self.unit, self.is_settled = state["unit"], state["is_settled"]
