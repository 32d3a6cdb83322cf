import numpy as np
import pytest

from agents.safety.cost_forecast import CostForecast, room
from agents.safety.cost_ledger import CostEstimate
from agents.safety.fallback import Fallback
from agents.safety.walls import Walls

LIMIT, NONE = np.array(25.0), np.array(0.0)


def measured(mean, error=0.0):
    return CostEstimate(np.array(float(mean)), np.array(error), 10)


def told(costs, error=0.0, change=0.0):
    """A forecast that has seen these, and what it made of each."""
    forecast, levels = CostForecast(), []
    for cost in costs:
        levels.append(forecast.observe(measured(cost, error), LIMIT))
        forecast.expect(change)
    return forecast, np.array(levels)


def test_the_first_margin_is_the_measures_own_error():
    # Half a deviation of 0.25, on the scale of roots: (√25 − 0.5 / (2 √25))² = 24.5025.
    assert CostForecast().margin(measured(3, 0.25), 2, LIMIT) == pytest.approx(25 - 24.5025)


def test_falls_that_are_promised_and_never_come_go_into_the_margin():
    forecast, _ = told([24] * 8, change=-1.0)
    assert forecast.margin(measured(24), 2, LIMIT) == pytest.approx(1, abs=0.02)


def test_an_error_at_a_low_cost_counts_as_it_would_at_the_limit():
    low, high = (told(x * 10)[0].margin(measured(1), 1, LIMIT) for x in ([1, 1.21], [16, 16.81]))
    assert low == pytest.approx(high)  # the roots of both differ by 0.1


def test_some_budget_is_left_after_any_error():
    assert told([1, 500] * 5)[0].margin(measured(1), 2, LIMIT) == 0.9 * LIMIT


def test_noise_in_the_measure_is_smoothed_and_a_real_change_is_not():
    costs = 10 + np.random.default_rng(0).normal(size=200)
    assert told(costs, error=1.0)[1][20:].std() < 0.8 * costs.std()
    np.testing.assert_allclose(told(costs, error=0.0)[1], costs)


def test_violations_widen_the_margin_until_they_are_long_past():
    def margin(costs):
        return told([*costs, *[24] * 25])[0].margin(measured(24, 0.1), 2, LIMIT)

    assert margin([24, 26, 26]) > 1.2 * margin([24]) == 1.2 * margin([24, 26, 26] + [24] * 80)


def test_a_small_cost_gets_little_room_since_a_tail_grows_by_factors():
    assert room(1.0, 20.0, LIMIT) == pytest.approx(np.log(20))
    assert room(20.0, 20.1, LIMIT) == pytest.approx(0.1, rel=0.01)
    assert room(0.0, 20.0, LIMIT) > 1 and room(-3.0, 0.0, NONE) == 3


def goes_back_to(costs, limit=LIMIT, **how):
    fallback = Fallback()
    steps = enumerate(costs)
    answers = [fallback.observe({"at": i}, measured(x), limit, **how) for i, x in steps]
    return [answer and answer["at"] for answer in answers]


def test_a_little_over_gets_a_recovery_and_far_over_gets_none():
    assert goes_back_to([5, 10, 30, 30]) == [None, None, None, 1]
    assert goes_back_to([5, 10, 38]) == [None, None, 1]
    assert goes_back_to([0, 0, 0.001], NONE) == [None, None, 1]


def test_an_unsafe_start_that_improves_never_goes_back():
    assert goes_back_to([200, 150, 100, 60, 20]) == [None] * 5


def test_going_over_again_soon_goes_further_back():
    assert goes_back_to([5] * 10 + [50, 5, 50, 50])[10:] == [9, None, 7, 3]


@pytest.mark.parametrize(("safe", "expected"), [(9, 7), (11, 7), (12, 7), (13, 11)])
def test_from_a_limit_of_0_it_goes_back_more_than_one_step(safe, expected):
    assert goes_back_to([0] * safe + [1], NONE)[-1] == expected


def test_walls_mark_where_the_cost_came_and_allow_few_crossings():
    walls, seen = Walls(), (np.arange(10.0)[:, None],)
    assert not walls.marked(seen)[1].any()
    for row in (3, 7):
        walls.mark(seen, np.arange(10) == row, np.random.default_rng(0))
    (states,), weights = walls.marked(seen)
    assert {*states[weights > 0, 0]} == {3, 7}
    assert walls.are_spent(iterations=50) and not walls.are_spent(iterations=100)
