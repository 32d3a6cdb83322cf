import itertools

import numpy as np
import pytest
from scipy import stats

from agents.results.statistics import interval, iqm, probability_of_beating


@pytest.mark.parametrize(
    ("scores", "expected"),
    [([7], 7), ([1, 2, 9], 4), ([100, 2, 4, 0], 3), ([50, 1, 2, 6, -9], 3), (range(8), 3.5)],
)
def test_the_interquartile_mean_on_paper(scores, expected):
    assert iqm(list(scores)) == expected


def test_the_statistics_agree_with_scipys():
    rng = np.random.default_rng(0)
    for _ in range(50):
        ours, theirs = (rng.integers(6, size=rng.integers(1, 15)) for _ in range(2))
        assert iqm(ours) == pytest.approx(stats.trim_mean(ours, 0.25))
        wins = stats.mannwhitneyu(ours, theirs, method="asymptotic").statistic
        assert probability_of_beating(ours, theirs) == pytest.approx(wins / ours.size / theirs.size)


def test_a_tie_counts_a_half():
    assert probability_of_beating([1, 2, 3], [2, 0]) == 4.5 / 6


@pytest.mark.parametrize("scores", [[1, 5, 20], [3, 9, 4, 30, 12], [0, 1, 4, 9, 16, 25]])
def test_the_interval_is_that_of_every_possible_resample(scores):
    ordered = np.sort(list(itertools.product(scores, repeat=len(scores))))
    cut = len(scores) // 4
    every = ordered[:, cut : len(scores) - cut].mean(1)
    for end, share in zip(interval(scores), (0.025, 0.975), strict=True):
        # 10,000 resamples place a quantile to within 0.005, at three standard errors.
        low, high = np.quantile(every, [share - 0.005, share + 0.005], method="inverted_cdf")
        assert low <= end <= high


def test_the_interval_needs_three_seeds_and_not_their_order():
    assert interval([1, 2]) == (None, None)
    assert interval([3, 9, 4, 30, 12]) == interval([30, 12, 9, 4, 3])
