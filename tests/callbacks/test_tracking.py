"""Against the real packages: MLflow on a local database, and Weights & Biases offline."""

import json
import shutil
import threading

import keras
import pytest

import agents
from agents.callbacks import tracker_clients, tracking
from agents.cli.train import main
from agents.errors import UsageError
from agents.results import read_runs
from tests.small import small


@pytest.fixture(autouse=True)
def local(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    variables = {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db", "WANDB_MODE": "offline"}
    variables |= {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}
    variables |= {f"WANDB_{x}_DIR": str(tmp_path / "home") for x in ("DATA", "CACHE", "CONFIG")}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def crash_and_resume(run, tracker, **changes):
    """The tracker has had the row of step 64, which lies past the checkpoint."""

    def crash(epoch, logs):
        if epoch == 4:
            raise KeyError

    agent = small(
        "ppo",
        run,
        trackers=tracker,
        total_steps=96,
        checkpoint_interval=48,
    )
    with pytest.raises(KeyError):
        agent.learn(keras.callbacks.LambdaCallback(on_epoch_end=crash))
    agents.PPOAgent.resume(run, {"total_steps": 112, **changes}, quiet=True).learn()
    return read_runs(run)[0].columns


@pytest.mark.long
def test_mlflow_gets_one_run_with_each_row_once(eager, tmp_path, caplog):
    import mlflow

    columns = crash_and_resume(tmp_path / "run", "mlflow")
    assert "tracker" not in caplog.text
    client = mlflow.MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("keras-agents").experiment_id])
    history = client.get_metric_history(run.info.run_id, "critic_losses/value_loss")
    assert sorted((x.step, x.value) for x in history) == list(
        zip(range(16, 113, 16), columns["critic_losses/value_loss"], strict=True)
    )
    assert run.data.params["rollout"] == "16" and run.info.status == "FINISHED"
    assert run.data.tags["resumed_with.total_steps"] == "112"
    model = client.download_artifacts(run.info.run_id, "model", str(tmp_path))
    assert (
        agents.load_policy(model)([1, 2, 3]).tolist()
        == agents.load_policy("run")([1, 2, 3]).tolist()
    )


def mlflow_histories(name="kl"):
    """Of each run that is not superseded."""
    import mlflow

    client = mlflow.MlflowClient()
    runs = client.search_runs([client.get_experiment_by_name("keras-agents").experiment_id])
    return sorted(
        sorted((x.step, x.value) for x in client.get_metric_history(run.info.run_id, name))
        for run in runs
        if "superseded" not in run.data.tags
    )


def history_in(folder):
    columns = read_runs(folder)[0].columns
    return list(zip(columns["step"], columns["kl"], strict=True))


def test_mlflow_has_just_the_rows_of_a_run_that_went_another_way_and_of_a_copy(eager, tmp_path):
    crash_and_resume(tmp_path / "run", "mlflow", gamma=0.5)
    assert mlflow_histories() == [history_in("run")]
    shutil.copytree("run", "copy")
    agents.PPOAgent.resume("copy", {"total_steps": 128}, quiet=True).learn()
    assert mlflow_histories() == [history_in("run"), history_in("copy")]


def test_a_complete_run_sends_what_its_tracker_lacks_under_any_name(eager, tmp_path, monkeypatch):
    import mlflow

    names = ["info//robot/speed", "info/robot/speed", "info/a(b", "info/a)b", "../", "x" * 300]

    def add(epoch, logs):
        logs.update({name: float(index) for index, name in enumerate(names)})

    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", "nonsense://here")
        agent = small("ppo", tmp_path / "run", trackers="mlflow")
        agent.learn(keras.callbacks.LambdaCallback(on_epoch_end=add))
    for _ in range(2):
        assert main("ppo", ["--resume", "run"]) == 0
    assert mlflow_histories() == [history_in("run")]
    client = mlflow.MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("keras-agents").experiment_id])
    sent = ["info/robot/speed", "info/robot/speed_2", "info/a_b", "info/a_b_2", "__", "x" * 240]
    assert [run.data.metrics[name] for name in sent] == list(range(6))
    assert client.list_artifacts(run.info.run_id, "model")


def test_a_cluster_gets_the_variables_of_the_trackers_in_use():
    variables = tracker_clients.cluster_variables(["wandb"])
    assert variables == {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    with pytest.raises(UsageError, match="Set MLFLOW_TRACKING_URI to a server"):
        tracker_clients.cluster_variables(["mlflow"])


def wandb_records(file):
    """A .wandb file is a LevelDB log: 7 bytes of header, and then fragments in blocks of 32 KB."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, place, whole = file.read_bytes(), 7, b""
    while place + 7 <= len(content):
        if (left := -place % 32768) and left < 7:
            place += left
        size, kind = int.from_bytes(content[place + 4 : place + 6], "little"), content[place + 6]
        whole, place = whole + content[place + 7 : place + 7 + size], place + 7 + size
        if kind in (1, 4):
            yield Record.FromString(whole)
            whole = b""


def test_wandb_gets_one_run_on_the_environments_step(eager, tmp_path, caplog):
    import wandb

    columns = crash_and_resume(tmp_path / "run", "wandb")
    wandb.teardown()
    assert "tracker" not in caplog.text
    files = sorted(tmp_path.glob("run/wandb/offline-run-*/*.wandb"))
    assert len({file.name for file in files}) == 1
    records = [record for file in files for record in wandb_records(file)]
    rows = [
        (
            x.history.step.num,
            {i.key or i.nested_key[0]: json.loads(i.value_json) for i in x.history.item},
        )
        for x in records
        if x.HasField("history")
    ]
    assert [(step, row["kl"]) for step, row in rows] == list(
        zip(range(16, 113, 16), columns["kl"], strict=True)
    )
    assert {x.key: x.value_json for r in records for x in r.config.update}["rollout"] == "16"
    (model,) = [x.artifact for x in records if x.HasField("artifact")]
    assert "policy.h5" in {entry.path for entry in model.manifest.contents}


def test_wandb_gets_a_new_run_once_the_rows_differ(eager, tmp_path):
    import wandb

    crash_and_resume(tmp_path / "run", "wandb", gamma=0.5)
    wandb.teardown()
    key = json.loads((tmp_path / "run" / "tracker-wandb.json").read_text())["key"]
    (file,) = tmp_path.glob(f"run/wandb/offline-run-*/run-{key}.wandb")
    rows = [x.history for x in wandb_records(file) if x.HasField("history")]
    assert [
        (row.step.num, json.loads(x.value_json))
        for row in rows
        for x in row.item
        if (x.key or x.nested_key[0]) == "kl"
    ] == history_in("run")


def test_a_tracker_that_fails_or_hangs_does_not_stop_training(eager, monkeypatch, caplog):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonsense://here")
    release = threading.Event()
    monkeypatch.setitem(tracker_clients.CLIENTS, "wandb", lambda *_: release.wait())
    agent = small(trackers="mlflow")
    agent.learn()
    assert agent.step == 32 and "The tracker mlflow failed" in caplog.text
    monkeypatch.setattr(tracking, "PATIENCE", 0.1)
    agent = small(trackers=["wandb"])
    agent.learn()
    assert agent.step == 32 and "wandb has not answered" in caplog.text
    release.set()


def test_an_unknown_or_missing_tracker_is_refused_at_once(monkeypatch):
    with pytest.raises(UsageError, match="trackers must be 'mlflow', 'wandb'"):
        small(trackers="comet")
    monkeypatch.setattr(tracker_clients, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r'pip install ".\[wandb\]"'):
        small(trackers="wandb")
