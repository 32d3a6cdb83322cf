import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from agents.collect.transitions import Transitions
from agents.errors import UsageError
from agents.replay.priorities import Priorities
from agents.replay.sampler import Sampler
from agents.replay.store import Replay
from agents.spaces.observations import ObservationLayout

ONE_READING = ObservationLayout(spaces.Box(-np.inf, np.inf, (1,)))


def numbered(first, steps):
    """Transitions whose every field tells their number, from two environments."""
    n = np.arange(first, first + 2 * steps).reshape(steps, 2)
    column = n[..., None]
    return Transitions((column,), 2 * column, 3 * n, n, (-column,), n % 3 == 0, n % 2 == 0)


@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize("steps", [[2], [2, 3, 1], [1, 9]])
def test_it_holds_the_latest_transitions_whole_across_the_seam(steps, prioritized):
    replay, total = Replay(7, ONE_READING, 1, prioritized), 0
    for count in steps:
        replay.add(numbered(total, count))
        total += 2 * count
    _, sample = Sampler(replay).sample(np.random.default_rng(0), (2, 200))
    n = sample.observation[0][..., 0]
    assert set(n.ravel()) == set(range(max(total - 7, 0), total))
    assert (sample.next_observation[0][..., 0] == -n).all() and (sample.reward == 3 * n).all()
    assert (sample.action[..., 0] == 2 * n).all() and (sample.terminated == (n % 3 == 0)).all()


@pytest.mark.parametrize(
    ("space", "row_bytes"),
    [(spaces.Box(0, 1, (3,)), 34), (spaces.Box(0, 255, (8, 8, 3), np.uint8), 202)],
)
def test_its_size_is_close_to_that_of_its_fields(space, row_bytes):
    replay = Replay(10_000, ObservationLayout(space), 1, prioritized=True)
    assert 1 < replay.nbytes / (10_000 * row_bytes) <= 1.2


def test_a_buffer_too_large_for_memory_is_refused_with_its_size():
    with pytest.raises(UsageError, match=r"take 20,000\.0 GB.*Lower buffer_size.*50,000,000"):
        Replay(10**12, ONE_READING, 1)


def test_rows_are_drawn_by_their_stated_probabilities_and_weighted_back():
    rng, priorities = np.random.default_rng(0), Priorities(1000)
    errors = rng.exponential(size=300) * rng.choice([-1, 1], 300)
    priorities.update(np.arange(300), errors)
    rows, weights = priorities.draw(rng, (1, 300_000), correction=0.7)
    mass = (np.abs(errors) + 1e-5) ** 0.6
    assert stats.chisquare(np.bincount(rows[0]), mass / mass.sum() * 300_000).pvalue > 0.01
    np.testing.assert_allclose(weights, (mass[rows] / mass[rows].min()) ** -0.7, rtol=1e-5)


def test_a_new_row_gets_the_highest_priority_so_far():
    priorities = Priorities(4)
    priorities.update(np.array([0, 1]), np.array([32.0, 0.0]))
    priorities.add(np.array([2]))
    np.testing.assert_allclose(priorities.state(4)["masses"], [8, 1e-3, 8, 0], rtol=1e-5)
