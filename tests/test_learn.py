"""`learn` in pieces, the live environments, and closing them."""

import gc
import subprocess
import sys
import weakref

import gymnasium
import keras
import psutil
import pytest
import tensorflow as tf

from agents import PPOAgent, evaluate_policy
from agents.errors import RunError, UsageError
from agents.results import compare, read_runs
from agents.results.report import cautions
from tests.callbacks.events import events
from tests.corridor import Corridor, Widened, corridors
from tests.probes import History
from tests.small import assert_same, rows_without_times, small, small_cfg

pytestmark = pytest.mark.usefixtures("eager")


@pytest.mark.parametrize(
    ("algorithm", "keys"),
    [
        ("ppo", {"environment": History, "eval_interval": 16, "eval_episodes": 1}),
        ("ppo", {"environment": History, "workers": 1}),
        ("ppo", {"environment": lambda: corridors(is_opaque=True)}),
        ("ddpg", {"environment": History, "prioritized_replay": True}),
    ],
)
def test_pieces_give_the_bits_of_one_call(algorithm, keys, tmp_path, caplog):
    whole, pieces = (small(algorithm, tmp_path / x, total_steps=64, **keys) for x in "ab")
    with whole, pieces:
        whole.learn()
        for _ in range(4):
            pieces.learn(total_steps=pieces.step + 16)
    assert_same(pieces.get_weights(), whole.get_weights())
    assert rows_without_times(tmp_path / "a") == rows_without_times(tmp_path / "b")
    assert not caplog.messages


@pytest.mark.parametrize("keys", [{}, {"workers": 2}])
def test_call_envs_reaches_the_live_ones_through_their_wrappers(keys):
    with small(environment=Corridor, env_wrappers=[Widened], num_envs=2, **keys) as agent:
        assert agent.call_envs("extra") == [7, 7]
        agent.call_envs("set_wrapper_attr", "pay", value=5)
        assert agent.learn().history["episode_return"] == [15, 15]
        assert [picture[0, 0, 0] for picture in agent.call_envs("render")] == [5, 5]
        with pytest.raises(UsageError, match=r"has 'rendr'\. Did you mean 'render'"):
            agent.call_envs("rendr")
        agent.learn(48)


def test_call_envs_reaches_a_vectors_copies_and_refuses_a_compiled_one():
    agent = small(
        environment=corridors,
        env_wrappers=["gymnasium.wrappers.vector:RecordEpisodeStatistics"],
    )
    assert (agent.call_envs("pay"), agent.call_envs("episode_count")) == ([1] * 4, [0])
    with pytest.raises(UsageError, match="has 'pai'"):
        agent.call_envs("pai")
    agent = small(environment=gymnasium.make_vec("CartPole-v1", 2))
    agent.call_envs("set_wrapper_attr", "gravity", 3)
    assert agent.call_envs("gravity") == [3]
    with pytest.raises(UsageError, match="runs inside XLA"):
        small(environment="agents/CartPole-v1").call_envs("render")


def made_by(made):
    return lambda: made.append(Corridor()) or made[-1]


def test_close_ends_the_environments_and_leaves_an_agent_that_acts_and_says_so():
    with small(environment=made_by(made := []), eval_interval=16) as agent:
        agent.learn()
        assert [env.is_closed for env in made] == [True, False, False]
    assert all(env.is_closed for env in made) and agent.act([0, 3]).shape == (1,)
    agent.close()
    for use in (lambda: agent.learn(64), lambda: agent.call_envs("pay")):
        with pytest.raises(UsageError, match="This agent is closed"):
            use()


def test_a_dropped_agent_is_freed_and_closes_its_environments():
    (agent := small(environment=made_by(made := []))).learn()
    alive = weakref.ref(agent)
    del agent
    gc.collect()
    assert alive() is None and all(env.is_closed for env in made)


def test_a_script_that_never_closes_leaves_no_process_and_no_complaint(in_tmp):
    script = f"""
import psutil, agents
agent = agents.PPOAgent({small_cfg(workers=2)})
agent.call_envs("time")
print(*[child.pid for child in psutil.Process().children()])
"""
    ended = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    workers = list(map(int, ended.stdout.split()))
    assert len(workers) == 2 and not any(map(psutil.pid_exists, workers)) and not ended.stderr


def test_the_forms_that_people_write(caplog):
    epochs = []
    callback = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, _: epochs.append(epoch))
    agent = small()
    assert agent.learn(16).history["step"] == [16]
    agent.learn(48, callback)
    small().learn(callback)
    assert epochs == [1, 2, 0, 1] and not caplog.messages
    assert agent.learn(48).history == {} and "total_steps=agent.step + N" in caplog.text
    with pytest.raises(UsageError, match=r"no total_timesteps. Write learn\(callbacks="):
        agent.learn(total_timesteps=64)
    with pytest.raises(UsageError, match="LambdaCallback"):
        agent.learn([print], 64)


def test_a_callback_sees_the_transitions_and_its_summaries_reach_the_run(tmp_path):
    class Watcher(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            tf.summary.scalar("mine/reward", self.model.transitions.reward.sum())

    small(run_dir=tmp_path, environment=lambda: Corridor(pay=2)).learn([Watcher()])
    written = events(tmp_path).Tensors("mine/reward")
    assert [(x.step, tf.make_ndarray(x.tensor_proto)) for x in written] == [(16, 32), (32, 32)]


def test_a_run_that_a_callback_stopped_is_finished_until_it_goes_on(tmp_path):
    class Enough(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            self.model.stop_training = True

    small(run_dir=tmp_path, total_steps=64).learn([Enough()])
    assert "Unfinished" not in " ".join(cautions(compare(read_runs(tmp_path))))
    failing = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, _: 1 / (epoch - 2))
    with pytest.raises(ZeroDivisionError):
        PPOAgent.resume(tmp_path, quiet=True).learn([failing])
    assert not read_runs(tmp_path)[0].finished


@pytest.mark.parametrize(("kept", "numbered"), [(2, ["112", "96"]), (0, [])])
def test_keep_models_leaves_the_latest_with_best_and_last(tmp_path, kept, numbered):
    small(run_dir=tmp_path, total_steps=112, model_save_interval=32, keep_models=kept).learn()
    assert sorted(x.name for x in (tmp_path / "models").iterdir()) == [*numbered, "best", "last"]


def test_a_mistake_in_a_notebook_leaves_the_environments_as_they_are(caplog):
    agent = small(environment=Corridor)
    agent.call_envs("set_wrapper_attr", "pay", 5)
    with pytest.raises(KeyError):
        agent.learn(keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: logs["typo"]))
    with pytest.raises(UsageError, match="too short"):
        evaluate_policy(agent, env_kwargs={"length": 0})
    assert agent.learn().history["episode_return"] == [15] and not caplog.messages


def test_an_environment_that_failed_starts_anew_and_says_so(caplog):
    agent = small(environment=Corridor)
    agent.call_envs("set_wrapper_attr", "pay", None)
    with pytest.raises(RunError, match="reward is None"):
        agent.learn()
    assert agent.learn().history["episode_return"] == [3, 3] and "start anew" in caplog.text
