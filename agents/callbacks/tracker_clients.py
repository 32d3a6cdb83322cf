"""MLflow and Weights & Biases. Where they write is set by their own environment variables.

Their Keras callbacks count epochs and want one optimiser, and neither goes on with a run.
"""

import getpass
import os
import re
import tempfile
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from agents.errors import missing_extra
from agents.system.storage import replacing

PROJECT = "keras-agents"
_METRICS_A_CALL, _PARAMS_A_CALL = 1000, 100  # MLflow's limits

Row = dict[str, float]


class TrackedRun(NamedTuple):
    key: str  # the same after a resume
    name: str
    config: dict[str, Any]
    folder: Path | None


def check_installed(trackers: tuple[str, ...] | None) -> None:
    for name in trackers or ():
        if find_spec(name) is None:
            raise missing_extra(name, f"The tracker {name}")


class MLflow:
    def __init__(self, run: TrackedRun) -> None:
        import mlflow

        # Seeds that start together would each set up the database, and the experiment.
        with filelock.FileLock(Path(tempfile.gettempdir(), f"mlflow-{getpass.getuser()}.lock")):
            self._client = client = mlflow.MlflowClient()
            name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or PROJECT
            found = client.get_experiment_by_name(name)
            experiment = found.experiment_id if found else client.create_experiment(name)
        earlier = client.search_runs([experiment], f"tags.keras_agents_run = '{run.key}'")
        tags = {"keras_agents_run": run.key}
        own = earlier[0] if earlier else client.create_run(experiment, tags=tags, run_name=run.name)
        self._id, self.last_step = own.info.run_id, own.data.metrics.get("step", 0)
        client.update_run(self._id, "RUNNING")
        new = []
        for name, value in run.config.items():
            if name not in own.data.params:
                new.append(mlflow.entities.Param(name, str(value)))
            elif own.data.params[name] != str(value):  # a parameter cannot change
                client.set_tag(self._id, f"resumed_with.{name}", value)
        for start in range(0, len(new), _PARAMS_A_CALL):
            client.log_batch(self._id, params=new[start : start + _PARAMS_A_CALL])

    def log(self, rows: Sequence[Row]) -> None:
        from mlflow.entities import Metric

        now = int(1000 * time.time())
        metrics = [
            Metric(re.sub(r"[^\w\-/ ]", "_", name), value, now, int(row["step"]))
            for row in rows
            for name, value in row.items()
        ]
        for start in range(0, len(metrics), _METRICS_A_CALL):
            self._client.log_batch(self._id, metrics[start : start + _METRICS_A_CALL])

    def save_model(self, folder: Path) -> None:
        self._client.log_artifacts(self._id, str(folder), "model")

    def finish(self, has_failed: bool) -> None:
        self._client.set_terminated(self._id, "FAILED" if has_failed else "FINISHED")


class WandB:
    def __init__(self, run: TrackedRun) -> None:
        import wandb

        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT") or PROJECT,
            dir=os.environ.get("WANDB_DIR") or run.folder,
            id=run.key,
            name=run.name,
            resume="allow",
            reinit="create_new",
            settings=wandb.Settings(console="off", quiet=True),
        )
        self._run.config.update(run.config, allow_val_change=True)
        # Offline, it cannot say what it has.
        self._mark = run.folder and run.folder / ".wandb-step"
        self.last_step = self._run.step - 1
        if self._run.offline and self._mark and self._mark.exists():
            self.last_step = int(self._mark.read_bytes())

    def log(self, rows: Sequence[Row]) -> None:
        for row in rows:
            self._run.log(dict(row), step=int(row["step"]), commit=True)
        if rows and self._mark:
            with replacing(self._mark) as file:
                file.write(b"%d" % rows[-1]["step"])

    def save_model(self, folder: Path) -> None:
        self._run.log_artifact(str(folder), f"model-{self._run.id}", "model")

    def finish(self, has_failed: bool) -> None:
        self._run.finish(exit_code=int(has_failed))


CLIENTS: dict[str, Any] = {"mlflow": MLflow, "wandb": WandB}
