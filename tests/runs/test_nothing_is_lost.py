"""What a failure, a resume or someone else's checkpoint must not change."""

import json
import shutil
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from agents import PPOAgent
from agents.callbacks import saving
from agents.config import LinearSchedule
from agents.errors import CommonError, RunError, UsageError
from agents.system.storage import read_state, write_state
from tests.corridor import Corridor
from tests.probes import Faulty
from tests.small import small

pytestmark = pytest.mark.usefixtures("eager")


def step_of(folder):
    return json.loads((folder / "model.json").read_text())["step"]


def test_the_last_model_is_there_before_the_checkpoint_that_says_so(tmp_path, monkeypatch):
    save, found = saving.save_checkpoint, []

    def noting(folder, step, state):
        found.append((step, step_of(folder / "models/last"), (folder / f"models/{step}").exists()))
        save(folder, step, state)

    monkeypatch.setattr(saving, "save_checkpoint", noting)
    small(run_dir=tmp_path, checkpoint_interval=1000).learn()
    assert found == [(0, 0, False), (32, 32, True)]


def test_a_complete_run_that_lacks_its_last_model_gets_it_on_a_resume(tmp_path):
    small(run_dir=tmp_path).learn()
    shutil.rmtree(tmp_path / "models")
    assert PPOAgent.resume(tmp_path, quiet=True).is_complete
    assert step_of(tmp_path / "models/last") == step_of(tmp_path / "models/32") == 32


def test_the_best_model_outlasts_a_call_of_learn_that_fails(tmp_path):
    pays, env = iter([1, 9, None, 2, 2]), Corridor(4)

    def set_pay(epoch, logs):
        env.pay = next(pays)

    agent = small(run_dir=tmp_path, environment=env, total_steps=64, checkpoint_interval=1000)
    script = keras.callbacks.LambdaCallback(on_epoch_begin=set_pay)
    with pytest.raises(RunError, match="reward is None"):
        agent.learn(script)
    agent.learn(script)
    assert step_of(tmp_path / "models/best") == 16


def test_under_a_curriculum_the_best_model_is_of_the_latest_stage(tmp_path):
    keys = {"env_schedules": {"pay": lambda step: 9 if step < 32 else 1}, "total_steps": 64}
    small(run_dir=tmp_path, environment=lambda: Corridor(4), **keys).learn()
    assert step_of(tmp_path / "models/best") >= 32


def test_a_schedule_that_a_resume_drops_leaves_nothing_behind(tmp_path):
    keys = {"environment": Corridor, "env_schedules": {"pay": LinearSchedule(2, 3)}}
    small(run_dir=tmp_path, **keys).learn()
    agent = PPOAgent.resume(tmp_path, keys | {"env_schedules": {}, "total_steps": 48}, quiet=True)
    assert agent.learn().history["episode_return"] == [3] and agent.call_envs("pay") == [1]


def tampered(run, change):
    change(state := read_state(run / "checkpoint/32.npz", ""))
    with (run / "checkpoint/32.npz").open("wb") as file:
        write_state(file, state)


class Level(Corridor):
    level, seen = "easy", set()

    def reset(self, **options):
        self.seen.add(self.level)
        return super().reset(**options)


@pytest.mark.parametrize("schedules", [{}, {"level": lambda step: "easy" if step else "first"}])
def test_a_checkpoint_sets_no_attribute_that_the_config_does_not(tmp_path, schedules):
    keys = {"environment": Level, "env_schedules": schedules}
    small(run_dir=tmp_path, **keys).learn()
    theirs = np.array(json.dumps([{"level": "theirs"}]))
    tampered(tmp_path, lambda state: state["rollouts"]["collector"]["0"].update(attributes=theirs))
    PPOAgent.resume(tmp_path, keys | {"total_steps": 48}, quiet=True).learn()
    assert "theirs" not in Level.seen


@pytest.mark.parametrize("name", ["config", "algorithm", "learn", "_run"])
def test_nor_any_of_the_agents_that_is_no_state(tmp_path, name):
    small(run_dir=tmp_path).learn()
    tampered(tmp_path, lambda state: state.update({".data": {name: {"tree": '"theirs"'}}}))
    with pytest.raises(UsageError, match=f"would set the agent's {name}"):
        PPOAgent.resume(tmp_path, quiet=True)


@pytest.mark.parametrize("keys", [{}, {"workers": 1}])
def test_an_environment_that_exits_is_a_failure(keys):
    with pytest.raises(RunError, match=r"failed at step 3.*sys\.exit\(0\)"):
        small(environment=lambda: Faulty(lambda *_: sys.exit(0), 3), **keys).learn()


def test_a_full_disk_that_tensorflow_reports_is_every_runs_fault(eager, tmp_path):
    def full(epoch, logs):
        raise tf.errors.ResourceExhaustedError(None, None, "events.out; No space left on device")

    with pytest.raises(CommonError, match="The disk is full") as caught:
        small(run_dir=tmp_path).learn(keras.callbacks.LambdaCallback(on_epoch_end=full))
    assert "--resume" in caught.value.__notes__[0]
