import numpy as np

from agents.spaces.statistics import RunningStatistics, episode_sums


def test_merged_moments_are_those_of_all_the_data():
    data, moments = (
        np.random.default_rng(0).normal([1e9, 0], [1, 1e-9], (100, 2)),
        RunningStatistics((2,)),
    )
    for batch in np.split(data, [1, 30]):
        moments.update(batch)
    np.testing.assert_allclose(moments.mean, data.mean(axis=0))
    np.testing.assert_allclose(moments.std(1e-8), data.std(axis=0), rtol=1e-6)


def test_episode_sums_agree_with_a_loop():
    rng = np.random.default_rng(0)
    for steps in (1, 2, 7, 64):
        values, ended = rng.normal(size=(steps, 3)), rng.random((steps, 3)) < 0.2
        total = rng.normal(size=3)
        sums, carried = episode_sums(values, ended, total, 0.9)
        for time in range(steps):
            total = values[time] + 0.9 * total
            np.testing.assert_allclose(sums[time], total)
            total = total * ~ended[time]
        np.testing.assert_allclose(carried, total)
