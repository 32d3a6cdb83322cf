import json
from pathlib import Path

import keras
import numpy as np
import pytest

from agents import load_policy
from agents.errors import UsageError
from tests.small import assert_same, rows_without_times, small

pytestmark = pytest.mark.usefixtures("eager")
FILES = ["actor.h5", "critic.h5", "env.npz", "logstd.npy", "model.json", "policy.h5"]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_run_folder(in_tmp):
    keys = {"log_dir": "logs", "model_save_interval": 10, "checkpoint_interval": 4, "seed": 5}
    agent = small(environment="tests.probes:Counting", rollout=4, total_steps=24, **keys)
    history = agent.learn().history
    run = agent.run_dir
    assert run.parent == in_tmp / "logs/ppoagent/tests.probes_Counting"
    assert names(run / "models") == ["12", "20", "24", "best", "last"]
    assert names(run / "models/last") == FILES
    assert names(run / "checkpoint") == ["20.npz", "24.npz"]
    document = json.loads((run / "config.json").read_text())
    assert document.keys() > agent.config.rules().keys() and "keras" in document["versions"]
    assert (document["seed"], document["format_version"]) == (5, 6)
    rows = rows_without_times(run)
    assert list(rows[0]) == list(history)
    assert ",".join(rows[0]).startswith(
        "step,iteration,episodes,episode_return,episode_length,episode_cost,steps_per_second,"
        "wall_seconds,"
    )
    assert [row["episodes"] for row in rows] == ["1", "2", "4", "5", "6", "8"]
    assert {(row["episode_return"], row["episode_cost"]) for row in rows} == {("6.0", "")}


def test_two_runs_never_share_a_folder(in_tmp):
    assert len({small(log_dir="logs").run_dir for _ in range(3)}) == 3
    first, second = small(run_dir="run", total_steps=16), small(run_dir="run")
    first.learn()
    for start in (second.learn, lambda: small(run_dir="run")):
        with pytest.raises(UsageError, match="already holds a run"):
            start()
    assert len(rows_without_times(in_tmp / "run")) == 1


def test_best_holds_the_weights_that_earned_the_score(tmp_path):
    agent, acts = small(run_dir=tmp_path, rollout=32, batchsize=32, total_steps=160), []
    note = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda *_: acts.append(agent.act([4, 5, 6]))
    )
    returns = agent.learn([note]).history["episode_return"]
    assert_same(load_policy(tmp_path / "models/best")([4, 5, 6]), acts[np.argmax(returns)])
    assert_same(load_policy(tmp_path)([4, 5, 6]), agent.act([4, 5, 6]))


def test_a_model_survives_a_death_between_the_two_renames(tmp_path, monkeypatch):
    agent, rename = small(), Path.replace
    folder = agent.save_model(tmp_path)

    def die_at_the_second(path, target):
        if target == folder:
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", die_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        agent.save_model(tmp_path)
    assert not folder.exists()
    assert_same(load_policy(folder)([4, 5, 6]), agent.act([4, 5, 6]))
