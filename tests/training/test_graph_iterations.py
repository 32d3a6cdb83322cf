"""Whole iterations on the device, against the plain loop and against themselves in other groups."""

import os
import signal

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

import agents
from agents.callbacks.csv_log import ProgressCsv
from agents.compiler.series import Series
from agents.config import LinearSchedule
from agents.envs import Step
from agents.errors import RunError
from agents.models.h5_file import weight_datasets
from agents.training import graph_iterations, session
from tests.collect.test_compiled import CompiledCounting
from tests.small import assert_same, flat, long, rows_without_times, small, small_cfg

PENDULUM = {"environment": "agents/Pendulum-v1", "num_envs": 2, "clip_eplength": 5}
PENDULUM |= {"total_steps": 30 * 16, "adam_critic_alpha": LinearSchedule(1e-2, 0)}


@pytest.fixture
def calls(monkeypatch):
    """The iterations in each call. None is cut short by the clock."""
    sizes, call = [], Series.__call__
    monkeypatch.setattr(graph_iterations, "CALL_SECONDS", 1e6)
    monkeypatch.setattr(Series, "__call__", lambda *x: sizes.append(len(x[2])) or call(*x))
    return sizes


def arrays(run):
    """Layers' names differ from one agent to the next."""
    found = {}
    for file in run.glob("models/*/*.h5"):
        with h5py.File(file) as opened:
            found[f"{file.parent.name}/{file.name}"] = [
                x[()].tobytes() for x in weight_datasets(opened)
            ]
    return found | {f"{x.parent.name}/log_std": x.read_bytes() for x in run.glob("models/*/*.npy")}


@pytest.mark.parametrize("algorithm", ["ppo", long("trpo")])
def test_the_grouping_changes_no_bit_of_weights_rows_or_models(tmp_path, calls, algorithm):
    keys = PENDULUM | {"model_save_interval": 100, "checkpoint_interval": 10**6}
    (whole := small(algorithm, tmp_path / "whole", **keys)).learn()
    assert max(calls) > 20

    calls.clear()
    seen, single = [], small(algorithm, tmp_path / "single", **keys)
    note = lambda *_: seen.append(flat(single.actor.weights))  # noqa: E731
    single.learn(keras.callbacks.LambdaCallback(on_train_batch_begin=note, on_epoch_end=note))
    assert set(calls) == {1}
    assert (seen[1] == seen[2]).all() and (seen[0] != seen[1]).any(), "it saw each update happen"

    parts = small(algorithm, tmp_path / "parts", **keys | {"checkpoint_interval": 70})
    parts.learn(total_steps=7 * 16)
    (resumed := type(parts).resume(parts.run_dir, {"total_steps": 480}, quiet=True)).learn()
    for other in (single, resumed):
        assert_same(whole.get_weights(), other.get_weights())
        assert rows_without_times(other.run_dir) == rows_without_times(whole.run_dir)
        assert arrays(whole.run_dir).items() <= arrays(other.run_dir).items()
    assert {"best/policy.h5", "208/log_std"} <= arrays(whole.run_dir).keys()


@pytest.mark.parametrize(
    ("algorithm", "keys"),
    [
        ("ppo", {"step_bonus": 3, "bootstrap_truncated": False}),
        ("ppo", {"environment": "agents/CartPole-v1", "center_rewards": False}),
        ("ppo", {"normalize_observations": False, "normalize_rewards": False}),
        ("ppo", {"memory": "gru", "memory_size": 3, "exploration_repeat": 2}),
        ("trpo", {}),
    ],
)
def test_it_learns_what_the_plain_loop_does(eager, monkeypatch, calls, algorithm, keys):
    def learned():
        agent = small(algorithm, **PENDULUM | {"total_steps": 48} | keys)
        return agent.learn().history, agent.get_weights(), agent.normalizer.state()

    quick, count = learned(), len(calls)
    monkeypatch.setattr(session, "can_iterate_in_graph", lambda *_: False)
    plain = learned()
    assert len(calls) == count > 0
    for history in (quick[0], plain[0]):
        del history["steps_per_second"], history["wall_seconds"]
    tf.nest.assert_same_structure(quick, plain)
    for one, other in zip(*map(tf.nest.flatten, (quick, plain)), strict=True):
        np.testing.assert_allclose(np.float64(one), np.float64(other), rtol=2e-3, atol=1e-4)


class Poisoned(CompiledCounting):
    max_episode_steps = None

    def step(self, state, action, seed):
        is_bad = (state[:, 0] == 42) & [False, True]
        return Step(state + 1, tf.where(is_bad, np.nan, action[:, 0]), tf.zeros(2, tf.bool))


def test_a_fault_names_its_step_and_spoils_no_weight(tmp_path, calls):
    agent = small("ppo", tmp_path, environment=Poisoned, num_envs=2, total_steps=960, gamma=0.9)
    with pytest.raises(RunError, match="Environment 1 failed at step 86: The reward is NaN"):
        agent.learn()
    assert len(rows_without_times(tmp_path)) == 5 and max(calls) > 5
    assert agent.actor_optimizer.iterations == 5 and np.isfinite(flat(agent.weights)).all()


def test_a_schedule_that_fails_does_so_at_its_own_step(calls):
    agent = small(**PENDULUM, entropy_factor=lambda step: -1 if step == 160 else 0)
    with pytest.raises(RunError, match="at step 160"):
        agent.learn()
    assert agent.step == 160 and agent.actor_optimizer.iterations == 10


def test_an_evaluation_sees_the_weights_of_its_step(calls):
    keys = PENDULUM | {"eval_interval": 160, "eval_episodes": 1}
    grouped, single = (small(**keys).learn(x).history for x in ([], [keras.callbacks.Callback()]))
    assert grouped["eval_return"] == single["eval_return"] and max(calls) == 10


def test_ctrl_c_logs_what_was_learned_and_saves_there(tmp_path, monkeypatch, calls):
    write = ProgressCsv.on_epoch_end

    def interrupting(self, epoch, logs):
        write(self, epoch, logs)
        if epoch == 5:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(ProgressCsv, "on_epoch_end", interrupting)
    with pytest.raises(KeyboardInterrupt):
        small("ppo", tmp_path, **PENDULUM | {"total_steps": 10**6}).learn()
    agent = agents.PPOAgent.resume(tmp_path, quiet=True)
    assert agent.actor_optimizer.iterations == len(rows_without_times(tmp_path)) == agent.step / 16
    assert 5 < agent.step / 16 < 200


def test_an_agent_that_overrides_the_update_gets_its_own(eager, calls):
    class Own(agents.PPOAgent):
        def update(self, transitions, settings):
            return {"own": 1}

    agent = Own(small_cfg() | PENDULUM | {"total_steps": 32}, quiet=True)
    assert agent.learn().history["own"] == [1, 1] and not calls
