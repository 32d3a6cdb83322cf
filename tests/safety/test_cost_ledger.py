import numpy as np
import pytest

from agents.collect.episodes import Episodes
from agents.collect.transitions import Transitions
from agents.safety.cost_ledger import CostLedger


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
