import numpy as np

from agents.collect.episodes import Episodes
from tests.probes import Counting
from tests.small import rollout, small


def test_episodes_that_span_rollouts_are_counted_whole():
    agent, episodes = small(environment=lambda: Counting(length=5), rollout=4, num_envs=2), []
    for _ in range(5):
        rollout(agent)
        episodes.append((agent.rollouts.episodes.count, *agent.rollouts.episodes.finished.means()))
    nothing, whole = (None, None, None), (15, 5, None)
    assert episodes == [(0, *nothing), (0, *nothing), (2, *whole), (2, *nothing), (4, *whole)]
    assert agent.rollouts.episodes.latest().rewards.tolist() == [1, 2, 3, 4, 5]


def test_one_missing_cost_spoils_its_own_episode_alone():
    batch, _ = rollout(small(environment=Counting, rollout=6))
    episodes = Episodes(1)
    episodes.add(batch._replace(cost=np.array([[1, np.nan, 1, 2, 2, 2]]).T))
    np.testing.assert_array_equal(episodes.finished.costs, [np.nan, 6])
