"""What each seat's transitions hold."""

import numpy as np
import pytest

from agents.collect.transitions import RIVAL, combined
from agents.games.match import Rival
from agents.games.pool import MOST_VERSIONS, Pool
from tests.games.games import perfect, player
from tests.small import rollout


def raw_steps(agent):
    """Each row's valid steps."""
    rollout(agent)
    played = agent.transitions
    rows = enumerate(played.valid.T)
    return [combined(lambda x, at=(steps, row): x[0][at], [played]) for row, steps in rows]


def stones(parts):
    return parts[0][:, 3:].argmax(axis=1)


@pytest.mark.parametrize("again", [False, True])
def test_a_step_runs_from_a_move_to_the_same_seats_next_turn(again):
    agent = player(rollout=512, self_play=0, env_kwargs={"again": again})
    rows, ends = raw_steps(agent), []
    for seat, own in enumerate(rows):
        before, after = stones(own.observation), stones(own.next_observation)
        assert (own.observation[0][:, 2] == seat % 2).all()
        assert (own.next_observation[0][:, 2] == seat % 2).all()
        left, goes_on = before - own.action[:, 0] - 1, ~own.ended
        np.testing.assert_array_equal(after[:-1][goes_on[:-1]], before[1:][goes_on[:-1]])
        np.testing.assert_array_equal(own.terminated, after == 0)
        # The loser sees its loss, at the end of its last move.
        np.testing.assert_array_equal(own.reward, own.terminated * np.where(left == 0, 1, -1))
        moves_again = again & (own.action[:, 0] == 1)
        np.testing.assert_array_equal((after == left)[left > 0], moves_again[left > 0])
        ends += own.reward[own.terminated].tolist()
    assert 0.4 < np.mean(np.array(ends) > 0) < 0.6


def test_no_seat_is_favoured_and_an_earlier_versions_moves_are_not_learned():
    agent = player(rollout=4096, self_play=1)
    rows = raw_steps(agent)
    games = [sum(rows[x].ended.sum() for x in (seat, seat + 2)) for seat in (0, 1)]
    assert games[0] / sum(games) == pytest.approx(0.5, abs=0.04)
    # The first game begins before there is a pool.
    rivals = np.concatenate([own.extras[RIVAL][own.ended][1:] for own in rows])
    assert set(rivals) == {Rival.FIXED, Rival.EARLIER}
    copies = agent.rollouts.state()["collector"]
    begun = sum(int(copies[first]["episode"]) for first in ("0", "2"))
    assert sum(games) == begun + 2  # one seat of each game but those first ones


def test_the_logs_count_only_games_against_the_opponents():
    keys = {"opponents": perfect, "env_kwargs": {"stones": (2, 3)}, "learning_rate": 1e-9}
    history = player(rollout=2048, total_steps=2048, **keys).learn().history
    # In the first seat it wins half. In the second it never gets a move.
    assert history["episodes"][0] < 300
    assert history["episode_length"] == [1]
    assert abs(history["return_vs_earlier"][0]) < 0.6
    keys["env_kwargs"] = {"stones": (3, 4)}
    agent = player(rollout=1024, total_steps=1024, **keys)
    assert agent.learn().history["episode_return"][0] < -0.1


def test_a_seat_that_is_away_counts_nowhere():
    agent = player(game="Shift", num_envs=3, rollout=33, total_steps=33)
    always, early, late = raw_steps(agent)
    times = [own.observation[0][:, 1].tolist() for own in (always, early, late)]
    assert times == [[0, 1, 2, 3, 4, 5] * 3, [0, 1] * 3, [3, 4, 5] * 3]
    assert early.terminated.tolist() == [False, True] * 3
    assert late.truncated.tolist() == [False, False, True] * 3
    assert agent.episodes.recent.lengths.mean() == 11 / 3
    agent.learn()
    seen = agent.normalizer.features
    assert seen.count == 66  # with the rollout that primes them
    assert seen.mean[0] == pytest.approx((6 + 2 * 2 + 3 * 3) / 11)


def test_each_seat_has_its_own_memory():
    agent = player(memory="gru", memory_size=3, rollout=128, self_play=0)
    for own in raw_steps(agent):
        inputs = [*agent.normalizer.scaling(own.observation), own.memory]
        after = np.asarray(agent.actor(inputs))[:, 2:] * ~own.ended[:, None]
        np.testing.assert_allclose(own.memory[1:], after[:-1], atol=1e-5)
        assert own.memory.any()


def test_the_pool_is_bounded_and_spans_the_run():
    behaviour, pool = player().policy().behaviour, Pool()
    for step in range(0, 1_000_000, 1024):
        pool.offer(step, behaviour)
        steps = list(pool.behaviours(behaviour))
        assert len(steps) <= MOST_VERSIONS
    assert steps[0] == 0
    assert len(set(np.diff([*steps]))) == 1
    assert len(steps) > MOST_VERSIONS / 2
