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
from urllib.parse import urlsplit

import filelock

from agents.errors import UsageError, missing_extra
from agents.system.storage import replacing

PROJECT = "keras-agents"
# On a node of Ray, which trains in a temporary copy, it holds the run's own folder.
HOME_VARIABLE = "AGENTS_RUN_HOME"
_PREFIXES = {"mlflow": ("MLFLOW_", "DATABRICKS_"), "wandb": ("WANDB_",)}
_LONGEST_NAME = 240  # MLflow's limit

Row = dict[str, float]


class TrackedRun(NamedTuple):
    key: str
    name: str
    folder: Path | None


def check_installed(trackers: tuple[str, ...] | None) -> None:
    for name in trackers or ():
        if find_spec(name) is None:
            raise missing_extra(name, f"The tracker {name}")


def cluster_variables(trackers: Sequence[str]) -> dict[str, str]:
    """The trackers' environment variables, less those that name a place on this machine."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    is_server = uri == "databricks" or (
        "://" in uri and urlsplit(uri).scheme not in ("file", "sqlite")
    )
    if "mlflow" in trackers and not is_server:
        raise UsageError(
            "MLflow would write to files on each node of the cluster. Set MLFLOW_TRACKING_URI to "
            "a server, or train without it and then add --set trackers=mlflow to --resume."
        )
    prefixes = tuple(prefix for name in trackers for prefix in _PREFIXES[name])
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(prefixes) and not name.endswith(("_DIR", "_SERVICE"))
    }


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
        self._params, self._names = own.data.params, dict[str, str]()

    def begin(self, config: dict[str, Any]) -> None:
        from mlflow.entities import Param

        self._client.update_run(self._id, "RUNNING")
        new = []
        for name, value in config.items():
            if name not in self._params:
                new.append(Param(name, str(value)))
            elif self._params[name] != str(value):  # a parameter cannot change
                self._client.set_tag(self._id, f"resumed_with.{name}", value)
        self._client.log_batch(self._id, params=new)

    def log(self, rows: Sequence[Row]) -> None:
        from mlflow.entities import Metric

        now, metrics = int(1000 * time.time()), []
        for row in rows:
            # `step` goes last, since it tells a later process that the whole row has arrived.
            named = [(self._name(x), row[x]) for x in sorted(row, key=lambda x: x == "step")]
            if row["step"] > self.last_step:
                metrics += [Metric(name, value, now, int(row["step"])) for name, value in named]
        self._client.log_batch(self._id, metrics)

    def save_model(self, folder: Path) -> None:
        self._client.log_artifacts(self._id, str(folder), "model")

    def finish(self, has_failed: bool) -> None:
        self._client.set_terminated(self._id, "FAILED" if has_failed else "FINISHED")

    def supersede(self) -> None:
        self._client.set_tag(self._id, "superseded", "true")
        self._client.set_terminated(self._id, "KILLED")

    def _name(self, column: str) -> str:
        """One that MLflow takes as a relative path, and that no earlier column has."""
        if column not in self._names:
            parts = re.sub(r"[^\w\-/ ]", "_", column)[:_LONGEST_NAME].split("/")
            name = stem = "/".join(filter(None, map(str.strip, parts))) or "_"
            taken, count = set(self._names.values()), 1
            while name in taken:
                name = f"{stem}_{(count := count + 1)}"
            self._names[column] = name
        return self._names[column]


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
        # Offline, it cannot say what it has.
        self._mark = self._run.offline and run.folder and run.folder / f"wandb-{run.key}.step"
        self.last_step = self._run.step - 1
        if self._mark and self._mark.exists():
            self.last_step = int(self._mark.read_bytes())

    def begin(self, config: dict[str, Any]) -> None:
        self._run.config.update(config, allow_val_change=True)

    def log(self, rows: Sequence[Row]) -> None:
        rows = [row for row in rows if row["step"] > self.last_step]
        for row in rows:
            self._run.log(dict(row), step=int(row["step"]), commit=True)
        if rows and self._mark:
            with replacing(self._mark) as file:
                file.write(b"%d" % rows[-1]["step"])

    def save_model(self, folder: Path) -> None:
        self._run.log_artifact(str(folder), f"model-{self._run.id}", "model")

    def finish(self, has_failed: bool) -> None:
        self._run.finish(exit_code=int(has_failed))

    def supersede(self) -> None:
        self._run.tags = (*(self._run.tags or ()), "superseded")
        self._run.finish(exit_code=1)


CLIENTS: dict[str, Any] = {"mlflow": MLflow, "wandb": WandB}
