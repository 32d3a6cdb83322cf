import numpy as np
import pytest

from agents.collect.episodes import Episodes
from agents.collect.transitions import Transitions
from agents.safety.cost_forecast import CostForecast
from agents.safety.cost_ledger import CostEstimate, CostLedger


def enter(ledger, episodes, costs, ends=(), limit=5.0):
    """One environment's rollout, whose episodes end at the given times."""
    cost = np.array(costs, float)[:, None]
    ended, seen = np.isin(np.arange(len(cost)), ends)[:, None], (cost[..., None],)
    episodes.add(Transitions(seen, seen[0], 0 * cost, cost, seen, ended, ended & False))
    return ledger.enter(episodes, cost, limit)


def test_a_violation_is_a_mean_over_the_limit():
    ledger, episodes = CostLedger(), Episodes(1)
    estimate, figures = enter(ledger, episodes, [1, 2, 3, 4], ends=[1, 3])
    assert estimate == pytest.approx((5, 2, 2)) and not ledger.starts_unsafe
    assert [figures[k] for k in ("min_episode_cost", "max_episode_cost", "violations")] == [3, 7, 0]
    assert enter(ledger, episodes, [6], ends=[0])[1]["violations"] == 1
    assert not ledger.starts_unsafe
    enter(ledger, episodes, [9])  # no episode ends, so it is not counted
    assert "in 1 of the 2 iterations" in ledger.remarks()[0]


def test_without_an_ending_the_estimate_carries_episodes_on_and_never_reads_zero(caplog):
    ledger, episodes = CostLedger(), Episodes(1)
    assert enter(ledger, episodes, [0] * 4)[0] is None and "Raise rollout" in caplog.text
    enter(ledger, episodes, [0] * 5 + [6], ends=[5])
    assert ledger.starts_unsafe
    assert enter(ledger, episodes, [0, 0])[0].mean == 6  # the cost may come late again
    assert enter(ledger, episodes, [2, 2])[0].mean == 4 + 2 * 6


def test_the_margin_is_the_forecasts_bias_and_spread():
    forecast, cost = CostForecast(), CostEstimate(mean=3.0, error=0.25, length=10)
    forecast.observe(100.0)  # nothing was expected yet
    assert forecast.margin(cost, 2, limit=25) == 0.5
    for expected, found in [(2, 3), (-1, 1), (5, 8)]:  # a promise below zero counts in full
        forecast.expect(expected)
        forecast.observe(found)
    assert forecast.margin(cost, 1.5, limit=25) == pytest.approx(2 + 1.5 * 1)
    assert (
        forecast.margin(cost._replace(mean=0), 1.5, limit=2) < 2
    )  # some budget is left at no cost
    for found in [0] * 12 + [9]:
        forecast.expect(0)
        forecast.observe(found)
    assert forecast.margin(cost, 1.5, limit=25) == 9  # one outlier barely shows in the spread
