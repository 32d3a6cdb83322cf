"""Statistics over seeds, after Agarwal et al. (arXiv 2108.13264). Seeds are the last axis."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

FEWEST_FOR_INTERVAL, ENOUGH_SEEDS = 3, 5
_VALUES_AT_ONCE = 2_000_000


def iqm(scores: ArrayLike, axis: int = -1) -> Any:
    """The mean without the lowest and the highest quarter, each rounded down to whole seeds."""
    from scipy.stats import trim_mean  # a second's import, which `--help` does not need

    return trim_mean(scores, 0.25, axis)


def interval(
    scores: ArrayLike, statistic: Callable[..., Any] = iqm, resamples: int = 10_000
) -> tuple[Any, Any] | tuple[None, None]:
    """The 95% percentile bootstrap interval. The same scores always give the same one."""
    ordered = np.sort(scores)
    if ordered.shape[-1] < FEWEST_FOR_INTERVAL:
        return None, None
    from scipy.stats import bootstrap

    low, high = bootstrap(
        (ordered,),
        statistic,
        n_resamples=resamples,
        batch=max(_VALUES_AT_ONCE // ordered.size, 1),
        axis=-1,
        method="percentile",
        random_state=np.random.default_rng(0),
    ).confidence_interval
    return low, high


def probability_of_beating(scores: ArrayLike, others: ArrayLike) -> float:
    """The chance that one of `scores` is above one of `others`. A tie counts a half."""
    ours, theirs = np.asarray(scores), np.sort(others)
    below, not_above = theirs.searchsorted(ours, "left"), theirs.searchsorted(ours, "right")
    return float((below + not_above).mean() / (2 * len(theirs)))
