"""Finding runs, and the score of one."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from agents.config.stored import limit_at, run_length
from agents.errors import UsageError
from agents.migrations.configs import spanning
from agents.runs import run_folder
from agents.runs.progress_file import read_progress
from agents.runs.run_folder import CONFIG_FILE, PROGRESS_FILE

log = logging.getLogger("agents")

FINAL_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Run:
    """A run folder as it was when it was read."""

    folder: Path
    algorithm: str
    config: dict[str, Any] = field(repr=False)  # the keys, as config.json has them
    columns: dict[str, np.ndarray] = field(repr=False)  # of progress.csv; NaN for an empty cell
    stopped_at: int | None = None  # the step at which a callback ended it
    earlier: dict[str, Any] = field(default_factory=dict, repr=False)  # what resumes changed

    @property
    def seed(self) -> int:
        return self.config.get("seed", 0)

    @property
    def step(self) -> int:
        """How far it has come."""
        return int(self.columns["step"].max(initial=0))

    @property
    def finished(self) -> bool:
        return self.step >= self.config.get("total_steps", 0) or self.step == self.stopped_at

    def until(self, step: int) -> "Run":
        """The run as if `step` were its end. Its schedules keep their length."""
        kept = self.columns["step"] <= step
        columns = {name: values[kept] for name, values in self.columns.items()}
        total = int(columns["step"].max(initial=0)) if self.step >= step else step
        config = self.config | {"total_steps": total, "planned_steps": run_length(self.config)}
        return replace(self, config=config, columns=columns)

    def final(self, column: str = "episode_return") -> float | None:
        """The mean over the last tenth of the steps, or else the last value, if there is any."""
        steps, values, weights = self.samples(column)
        if not len(values):
            return None
        late = steps > (1 - FINAL_SHARE) * self.step
        return float(np.average(values[late], weights=weights[late]) if late.any() else values[-1])

    def samples(self, column: str, by: str = "step") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For the rows with a value: `by`, the value, and how many episodes it is the mean of."""
        absent = np.full(len(self.columns["step"]), np.nan)
        places, values = self.columns.get(by, absent), self.columns.get(column, absent)
        ended = np.maximum(np.diff(self.columns["episodes"], prepend=0), 1)
        weights = ended if column.startswith(("episode_", "info/")) else np.ones_like(ended)
        known = np.isfinite(values) & np.isfinite(places)
        return places[known], values[known], weights[known]

    def cost_limit(self, step: float) -> Any:
        """The limit at a step, or each one by name. None for none, or the user's own function."""
        return limit_at(self.config.get("cost_limit"), int(step), run_length(self.config))


def read_runs(*folders: str | os.PathLike[str]) -> list[Run]:
    """Every run in or under the folders, once each."""
    found: dict[Path, Path] = {}
    for folder in (Path(folder).expanduser() for folder in folders):
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder. Give a run folder, or one above it.")
        own = list(_run_folders(folder))
        if not own:
            raise UsageError(
                f"There is no run in or under {folder}. "
                f"A run's folder holds {CONFIG_FILE} and {PROGRESS_FILE}."
            )
        for run in own:
            found.setdefault(run.resolve(), run)
    return [_read_run(folder) for folder in found.values()]


def _read_run(folder: Path) -> Run:
    document = run_folder.read_config(folder)
    config = spanning(run_folder.config_keys(document))  # the same, whatever the run's format
    columns = read_progress(folder / PROGRESS_FILE)
    about = (document.get(run_folder.STOPPED), document.get(run_folder.EARLIER, {}))
    return Run(folder, str(document.get("algorithm")), config, columns, *about)


def _run_folders(top: Path) -> Iterator[Path]:
    seen = set()
    for name, inner, files in os.walk(top, followlinks=True):
        folder = Path(name)
        is_new = folder.resolve() not in seen  # links may form a loop
        seen.add(folder.resolve())
        is_run = CONFIG_FILE in files and PROGRESS_FILE in files
        inner[:] = sorted(x for x in inner if is_new and not is_run and not x.startswith("."))
        if is_new and is_run:
            yield folder
        elif is_new and PROGRESS_FILE in files:
            log.warning(f"{folder} is left out: it has no {CONFIG_FILE}.")
