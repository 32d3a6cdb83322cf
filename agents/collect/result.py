"""What whole episodes of a player come to."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from agents.collect.episodes import Totals
from agents.collect.scores import margin, with_interval
from agents.config.limits import by_name, names_of
from agents.envs.info import Figures, means
from agents.errors import UsageError


class EndlessEpisode(UsageError):
    """There is no whole episode to score."""

    @classmethod
    def after(cls, steps: float) -> "EndlessEpisode":
        return cls(
            f"An episode had not ended after {steps:,} steps, so it has no score. Set "
            "clip_eplength in training, or score its start with --max-steps or max_steps."
        )


@dataclass(frozen=True, eq=False)
class Result:
    """Raw figures, one for each episode. One that an episode did not report is NaN."""

    returns: np.ndarray
    lengths: np.ndarray
    costs: Any  # an array, or a dict of arrays if the costs have names
    infos: list[Figures]
    seeds: list[int]  # of the resets
    cut: np.ndarray  # whether `max_steps` ended it
    # [episodes, continuous dimensions]: the mean |change| in a step, in the environment's units
    action_changes: np.ndarray
    is_fitted: bool = False  # these are a fitted simulator's figures, with its fines
    estimate: dict[str, Any] | None = None  # and this is what it says of the plant
    # Of games against opponents: the seat that it had, and 1, 0 or −1 for a win, a draw or a loss.
    seats: list[str] | None = None
    outcomes: np.ndarray | None = None

    @property
    def mean_action_change(self) -> float | None:
        """Over all continuous dimensions. None if there is none, or no episode has two steps."""
        known = self.action_changes[~np.isnan(self.action_changes)]
        return float(known.mean()) if known.size else None

    @property
    def info(self) -> dict[str, np.ndarray]:
        """The figures from `info`, by name."""
        names = sorted({name for figures in self.infos for name in figures})
        return {name: np.array([of.get(name, np.nan) for of in self.infos]) for name in names}

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of `mean_return`, if there are two episodes or more."""
        half = margin(self.returns)
        return None if half is None else (self.mean_return - half, self.mean_return + half)

    def __repr__(self) -> str:
        score = with_interval(self.mean_return, margin(self.returns))
        cut = f", of which {self.cut.sum()} were cut short" if self.cut.any() else ""
        where = " of the fitted simulator, not of the plant" if self.is_fitted else ""
        return f"Mean return {score} over {len(self.returns)} episodes{where}{cut}"

    def means(self) -> tuple[Any, ...]:
        """The mean return, length and cost. The cost is None if there is none."""
        costs = np.transpose(list(by_name(self.costs).values()))
        return Totals(self.returns, self.lengths, costs).means(names_of(self.costs))

    def mean_info(self, prefix: str = "") -> Figures:
        return means(self.infos, prefix)
