import numpy as np
import pytest
from gymnasium.spaces import Box

from agents.collect.episodes import Episodes
from agents.collect.evidence import Evidence
from agents.collect.transitions import Transitions
from agents.spaces.actions import FlatActions
from agents.spaces.observations import ObservationLayout
from agents.spaces.task import Task
from tests.small import rollout, small


def steps(ends, cuts, action=0.0):
    """Two environments, in which the step at time t earns t + 1."""
    ends, cuts = np.array(ends, bool).T, np.array(cuts, bool).T
    reward, seen = np.arange(1.0, len(ends) + 1)[:, None] + [0, 0], (np.zeros((*ends.shape, 1)),)
    actions = np.zeros((*ends.shape, 2), np.float32) + action
    return Transitions(seen, actions, reward, reward * np.nan, seen, ends, cuts)


@pytest.fixture
def add():
    actions = FlatActions(Box(np.float32([0, -np.inf]), np.float32([8, np.inf])))
    task, episodes = Task(ObservationLayout(Box(-1, 1, (1,))), actions), Episodes(2)

    def add(rollout, is_warm_up=False):
        episodes.add(rollout)
        return add.evidence.add(rollout, episodes.finished, is_warm_up)

    add.evidence = Evidence(task, 2)
    return add


def test_the_first_policys_episodes_are_those_that_it_began(add):
    none = [[0, 0, 0]] * 2
    add(steps([[0, 0, 1], [1, 0, 0]], none))
    add(steps([[1, 0, 0], [0, 0, 0]], none))
    add(steps([[0, 0, 0], [0, 1, 1]], none))
    assert add.evidence.first.tolist() == [[1, 1], [6, 3], [5 + 6 + 3, 7]]


def test_the_columns(add):
    columns = add(steps([[0, 1, 0], [0, 0, 0]], [[0, 0, 0], [0, 0, 1]], action=[[1.3], [0.9]]))
    assert columns == {
        "episode_return_std": 1.5,
        "episode_terminated": 0.5,
        "episode_last_reward": 2.0,
        "actions_at_bound": 0.5,  # of the one dimension that has bounds
    }
    assert add.evidence.findings_need()["at_bounds"].tolist() == [[0], [0.5]]


def test_step_bonus_is_learned_from_and_not_logged():
    plain, paid = (small(environment="tests.probes:Counting", step_bonus=x) for x in (0, 2))
    np.testing.assert_array_equal(rollout(paid)[0].reward, rollout(plain)[0].reward + 2)
    assert paid.episodes.recent.returns.tolist() == plain.episodes.recent.returns.tolist()
    assert small(step_bonus=2, reward_transform=abs).config.learned_reward(-1) == 3
