import csv
import inspect
from types import SimpleNamespace

import keras
import pytest
import tensorflow as tf
from keras import callbacks

from agents.errors import UsageError
from tests.probes import Counting
from tests.small import assert_same, rows_without_times, small

pytestmark = pytest.mark.usefixtures("eager", "in_tmp")


def worsening():
    """An episode ends in every third iteration, and each is worse than the last."""

    class Worsening(Counting):
        steps = 0

        def step(self, action):
            self.steps += 1
            observation, _, *rest = super().step(action)
            return observation, -float(self.steps), *rest

    return Worsening(length=48)


WORKING = {
    "Callback": {},
    "CallbackList": {},
    "CSVLogger": {"filename": "own.csv"},
    "EarlyStopping": {"monitor": "episode_return", "patience": 9},
    "History": {},
    "LambdaCallback": {},
    "ModelCheckpoint": {"filepath": "{episode_return:.1f}-{step:d}.keras"},
    "ProgbarLogger": {},
    "RemoteMonitor": {},
    "TensorBoard": {"log_dir": "board", "histogram_freq": 1, "update_freq": "batch"},
    "TerminateOnNaN": {},
}
REFUSED = {
    "BackupAndRestore": "checkpoint_interval",
    "LearningRateScheduler": "adam_actor_alpha",
    "OrbaxCheckpoint": "checkpoint_interval",
    "ReduceLROnPlateau": "adam_actor_alpha",
    "SwapEMAWeights": "eval_interval",
}


def test_every_class_of_keras_is_tried():
    assert {name for name, _ in inspect.getmembers(callbacks, inspect.isclass)} <= {
        *WORKING,
        *REFUSED,
    }


@pytest.mark.parametrize("algorithm", ["ppo", "ddpg"])
def test_these_work(algorithm, in_tmp, monkeypatch):
    posted = []
    requests = SimpleNamespace(post=lambda *sent, **_: posted.append(sent))
    monkeypatch.setattr(inspect.getmodule(callbacks.RemoteMonitor), "requests", requests)
    made = {name: getattr(callbacks, name)(**options) for name, options in WORKING.items()}
    history = small(algorithm, environment=worsening, total_steps=64).learn(made.values()).history
    for lists in (history, made["History"].history):
        assert {len(values) for values in lists.values()} == {4}
    with (in_tmp / "own.csv").open() as file:
        rows = list(csv.DictReader(file))
    # It fixes its columns before any episode has shown what `info` holds.
    assert history.keys() - rows[-1].keys() == {"info/time"}
    assert float(rows[-1]["critic_losses/total_loss"]) > 0
    assert len(posted) == len(list(in_tmp.glob("*.keras"))) == 4
    assert b"epoch_episode_return" in next(in_tmp.glob("board/train/events*")).read_bytes()


@pytest.mark.parametrize("algorithm", ["ppo", "ddpg"])
def test_these_are_refused_before_training(algorithm, in_tmp):
    agent = small(algorithm, in_tmp / "run")
    for name, instead in REFUSED.items():
        if kind := getattr(callbacks, name, None):
            with pytest.raises(UsageError, match=f"{name}.*{instead}"):
                agent.learn([kind.__new__(kind)])
    for callback in (callbacks.EarlyStopping(), callbacks.EarlyStopping("eval_return")):
        with pytest.raises(UsageError, match="monitor='episode_return'"):
            agent.learn([callback])
    assert not (in_tmp / "run").exists()


def test_the_best_weights_are_those_that_earned_the_best_score():
    agent, before = small(environment=worsening, total_steps=1000), []
    note = callbacks.LambdaCallback(
        on_train_batch_begin=lambda *_: before.append(agent.get_weights())
    )
    options = {"monitor": "episode_return", "save_best_only": True, "save_weights_only": True}
    saving = callbacks.ModelCheckpoint("best.weights.h5", **options)
    stopping = callbacks.EarlyStopping("episode_return", patience=1, restore_best_weights=True)
    returns = agent.learn([note, saving, stopping]).history["episode_return"]
    assert [x is not None for x in returns] == [False, False, True] * 2
    assert_same(agent.get_weights(), before[2])
    other = small(environment=worsening, seed=1)
    other.load_weights("best.weights.h5")
    assert_same(other.get_weights(), before[2])


def test_watching_for_the_best_does_not_change_the_run():
    plain, watched = small(total_steps=64), small(total_steps=64)
    plain.learn(), watched.learn([callbacks.EarlyStopping("episode_return", patience=9)])
    assert_same(watched.get_weights(), plain.get_weights())


def test_a_tensor_in_the_logs_is_written_as_its_number(in_tmp):
    def add(epoch, logs):
        logs.update(tensor=tf.constant(0.5), variable=keras.Variable(2.0))

    small(run_dir=in_tmp).learn([callbacks.LambdaCallback(on_epoch_end=add)])
    assert [(row["tensor"], row["variable"]) for row in rows_without_times(in_tmp)] == [
        ("0.5", "2.0")
    ] * 2


def test_a_subclass_can_add_a_column():
    class Telling(callbacks.EarlyStopping):
        def on_epoch_end(self, epoch, logs):
            super().on_epoch_end(epoch, logs)
            logs["waited"] = self.wait

    assert small().learn([Telling("step", mode="min", patience=9)]).history["waited"] == [0, 1]
