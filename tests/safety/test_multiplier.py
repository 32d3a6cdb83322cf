import numpy as np
import pytest

from agents.safety.multiplier import PID


def run(costs, gains, first=0.0, limit=10.0):
    pid, found = PID(), [first]
    for cost in costs:
        found.append(pid.step(found[-1], cost, limit, limit, gains))
    return found[1:]


def test_each_term_on_a_worked_case():
    costs = [20, 30, 10]  # smoothed: 20, 25, 17.5
    assert run(costs, (1, 0, 0)) == pytest.approx([1, 1.5, 0.75])
    assert run(costs, (0, 0.1, 0), first=0.5) == pytest.approx([0.6, 0.8, 0.8])
    assert run(costs, (0, 0, 1)) == pytest.approx([0, 0.5, 0])  # a fall lowers no price


def test_the_integral_winds_neither_below_zero_nor_without_bound():
    assert run([0] * 50 + [20], (0, 0.1, 0))[-2:] == pytest.approx([0, 0.1])
    assert run([1e6], (0, 0.1, 0)) == pytest.approx([0.3])


def test_each_cost_has_its_own_and_no_gain_has_a_unit():
    costs, gains = np.array([20.0, 3, 12, 9]), (0.3, 0.1, 0.2)
    both = run(np.outer(costs, [1, 1000]), gains, np.zeros(2), np.array([10, 10_000]))
    np.testing.assert_allclose(np.transpose(both), [run(costs, gains)] * 2)
