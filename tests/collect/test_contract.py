"""What training, evaluation and recording get is the same for every kind of environment."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium.vector import AsyncVectorEnv, AutoresetMode

from agents import evaluate_policy, record
from agents.collect.transitions import Transitions, without_gaps
from agents.envs import CompiledEnv, Step
from tests.corridor import Corridor, corridors
from tests.outside import Corridors, idle
from tests.small import assert_same, small

pytestmark = pytest.mark.usefixtures("eager")


class CompiledCorridor(CompiledEnv):
    """A compiled environment has one time limit, so the one odd length here is that."""

    observation_space, action_space = Corridor.observation_space, Corridor.action_space
    max_episode_steps = 7

    def reset(self, count, seed):
        choice = tf.random.stateless_uniform((count,), seed, 0, 3, tf.int32)
        return tf.stack([tf.zeros(count), tf.gather([4.0, 6.0, 7.0], choice)], axis=1)

    def step(self, state, action, seed):
        time, length = tf.unstack(state := state + [1.0, 0.0], axis=1)  # noqa: RUF005
        return Step(state, 1 + 0 * time, (time >= length) & (length < 7), 0.5 + 0 * time)


def in_processes():
    return AsyncVectorEnv([lambda: Corridor(spread=4)] * 4, context="spawn")


HERE, SINGLE = "tests.collect.test_contract", {"env_kwargs": {"spread": 4}, "num_envs": 4}
KINDS = {
    "single": {"environment": "tests.corridor:Corridor", **SINGLE},
    "workers": {"environment": "tests.corridor:Corridor", **SINGLE, "workers": 2},
    "compiled": {"environment": f"{HERE}:CompiledCorridor", "num_envs": 4},
    **{
        f"vector {mode.name}{' opaque' * is_opaque}": {
            "environment": "tests.corridor:corridors",
            "env_kwargs": {"mode": mode.name, "is_opaque": is_opaque},
        }
        for mode in AutoresetMode
        for is_opaque in (False, True)
    },
    "own adapter": {"environment": "tests.outside:Corridors"},
    "own adapter with gaps": {
        "environment": "tests.outside:Corridors",
        "env_kwargs": {"rests": True},
    },
}


@pytest.fixture(params=[*KINDS, pytest.param("async", marks=pytest.mark.long)])
def kind(request):
    return KINDS.get(request.param, {"environment": f"{HERE}:in_processes"})


def assert_are_steps(seen, after, reward, terminated):
    (time, length), (then, same_length) = np.moveaxis(seen, -1, 0), np.moveaxis(after, -1, 0)
    assert (then == time + 1).all() and (same_length == length).all() and (reward == 1).all()
    assert_same(terminated, (then == length) & (length % 2 == 0))


def test_an_update_gets_only_real_steps_and_each_is_counted(kind):
    agent, given, played = small(**kind, rollout=24, total_steps=120), [], []

    def update(transitions, settings):
        given.append(transitions), played.append(agent.transitions)
        return {}

    agent.__dict__["update"] = update
    logs = agent.learn().history
    for batch in given:
        seen, after = batch.observation[0], batch.next_observation[0]
        assert batch.reward.shape == (6, 4) and batch.valid == ()
        assert_are_steps(seen, after, batch.reward, batch.terminated)
        assert batch.ended[after[..., 0] == after[..., 1]].all()
        assert (seen[1:] == after[:-1])[~batch.ended[:-1]].all()
    steps = [batch.is_step.sum() for batch in played]
    assert logs["step"] == np.cumsum(steps).tolist() and max(steps) < 24 + 4
    lengths = np.concatenate([x.next_observation[0][x.ended][:, 1] for x in played])
    recent = agent.episodes.recent
    assert recent.lengths.tolist() == recent.returns.tolist() == lengths.tolist()
    assert (recent.costs == lengths / 2).all()


def test_replay_keeps_every_real_step_with_its_successors(kind):
    keys = {"transitions_per_step": 4, "block_steps": 1, "warmup_steps": 999, "total_steps": 200}
    (agent := small("td3", **kind, **keys)).learn()
    replay = agent.replay
    assert (
        len(replay)
        == agent.step
        == agent.episodes.recent.lengths.sum() + agent.episodes.unfinished.lengths.sum()
    )
    assert agent.progress.iteration == 50  # so the ratio of updates to steps is as configured
    rows, weight = replay.draw(np.random.default_rng(0), (1, 2000))
    sample, left = replay.read(rows, rows, weight), replay.steps_left(rows)
    assert_are_steps(
        sample.observation[0], sample.next_observation[0], sample.reward, sample.terminated
    )
    time, length = replay.observation(replay.later(rows, left), 1)[0].T
    assert (sample.next_observation[0][..., 0] + left == time.T).all()
    assert np.mean(time == length) > 0.9  # all but the episodes in progress reach their end


def test_it_evaluates_and_records_whole_episodes(kind, tmp_path):
    agent = small(**kind, info_aggregates={"cost": "sum"})
    result, by_rule = (evaluate_policy(x, agent, episodes=6) for x in (agent, idle))
    assert_same(result.returns, result.lengths), assert_same(result.costs, result.lengths / 2)
    assert_same(result.info["cost"], result.costs), assert_same(by_rule.lengths, result.lengths)
    assert len(set(result.lengths)) > 1 and not result.cut.any()

    flags = [f"--env-arg={name}={x}" for name, x in kind.get("env_kwargs", {}).items()]
    flags += [f"--env={kind['environment']}", "--episodes=3", f"--out={tmp_path}/shown.npz"]
    assert record.main(["tests.outside:idle", *flags]) == 0
    with np.load(tmp_path / "shown.npz") as shown:
        ended, seen = shown["terminations"] | shown["truncations"], shown["observations"]
        after = np.roll(seen, -1, 0)
        after[ended] = shown["last_observations"]
        assert ended.sum() == 3
        assert_are_steps(seen, after, shown["rewards"], shown["terminations"])


@pytest.mark.parametrize("algorithm", ["ppo", "cpo", "sac"])
def test_agents_train_on_an_adapter_from_outside(algorithm, tmp_path):
    keys = {"environment": lambda: Corridors(rests=True), "eval_interval": 32, "eval_episodes": 2}
    agent = small(algorithm, tmp_path, **keys, total_steps=48)
    before = agent.actor.get_weights()[0]
    logs = agent.learn().history
    assert any(logs["eval_length"]) and (agent.actor.get_weights()[0] != before).any()
    type(agent).resume(tmp_path, keys | {"total_steps": 96}, quiet=True).learn()


def test_a_memory_goes_on_where_rows_of_two_environments_are_joined():
    keys = {"memory": "gru", "memory_size": 3, "sequence_length": 4, "rollout": 64, "batchsize": 64}
    agent = small(environment=lambda: corridors(is_opaque=True), **keys, total_steps=192)
    assert max(agent.learn().history["kl"]) < 1e-9  # every ratio is 1 before the first step


@pytest.mark.parametrize("seed", range(20))
def test_gaps_are_closed_without_joining_steps_that_do_not_follow_each_other(seed):
    rng = np.random.default_rng(seed)
    valid = rng.random((12, 5)) < rng.uniform(0.3, 1, 5)
    name = np.where(valid, 100 * np.arange(5) + valid.cumsum(axis=0), -1)
    never = np.zeros_like(valid)
    played = Transitions((name,), name, name, name, (name + 1,), never, never, valid=valid)
    dense = without_gaps(played, steps := valid.sum() // 5)
    assert dense.reward.shape == (steps, 5) and len(set(dense.reward.ravel()) - {-1}) == 5 * steps
    assert_same(dense.truncated[:-1], dense.reward[1:] != dense.reward[:-1] + 1)
    assert not played.truncated.any()
