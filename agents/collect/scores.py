"""How far a mean return can be trusted."""

import math
from collections.abc import Sequence

import numpy as np

_FAR = 0.25  # of the training score


def margin(*samples: np.ndarray) -> float | None:
    """Half the 95% interval of a mean, whose error is the sum of those of these samples' means."""
    from scipy.special import stdtrit

    if any(len(sample) < 2 for sample in samples):
        return None
    variances = [float(sample.var(ddof=1)) / len(sample) for sample in samples]
    if not sum(variances):
        return 0.0
    shares = zip(np.array(variances) / sum(variances), samples, strict=True)
    freedom = 1 / sum(share**2 / (len(sample) - 1) for share, sample in shares)  # Welch's
    return float(stdtrit(freedom, 0.975)) * math.sqrt(sum(variances))


def with_interval(mean: float, half: float | None) -> str:
    """To four digits, or to as many as show the interval."""
    size = max(abs(mean), half or 0) or 1
    places = max(3 - math.floor(math.log10(size)), 0)
    if half is None:
        return f"{mean:.{places}f}"
    places = min(max(places, 1 - math.floor(math.log10(half or size))), places + 3)
    return f"{mean:.{places}f} (95% interval {mean - half:.{places}f} to {mean + half:.{places}f})"


def training_score(returns: np.ndarray) -> list[float]:
    """The mean of recent returns and its standard error, or nothing if there are too few."""
    return [float(returns.mean()), _error(returns)] if len(returns) > 1 else []


def noise_remark(returns: np.ndarray, training: Sequence[float]) -> list[str]:
    """A line if these returns, which are without noise, lie far under those of training."""
    if not training:
        return []
    (trained, error), mean = training, float(returns.mean())
    if trained - mean <= max(_FAR * abs(trained), 2 * math.hypot(error, _error(returns))):
        return []
    return [
        f"Without noise the policy scores {mean:.4g}, where training scored {trained:.4g}. It may "
        "need its noise to get unstuck: evaluate with --stochastic (stochastic=True in Python), "
        "and act with policy.sample."
    ]


def _error(returns: np.ndarray) -> float:
    return float(returns.std()) / math.sqrt(len(returns))
