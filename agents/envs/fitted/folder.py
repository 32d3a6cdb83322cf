"""The folder that `agents.fit` writes: JSON and plain arrays in h5, and no code."""

import io
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from agents.config.environment import FITTED
from agents.errors import UsageError
from agents.system.lazy import LazyModule
from agents.system.memory import check_fits
from agents.system.storage import FORMAT_VERSION, read_versioned_json, refusing_damage

h5py = LazyModule("h5py")  # every worker imports this module

ABOUT_FILE, MODEL_FILE, LOG_FILE = "simulator.json", "simulator.h5", "log.h5"
REPORT_FILE, PICTURE_FILE = "report.txt", "report.png"
_FIX = "Give a folder that python -m agents.fit wrote, or fit it again."

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class About:
    observed: list[str]
    acted: list[str]
    choices: list[Any]  # what each option of a discrete action is called in the log, or nothing
    first_choice: int
    bounds: list[list[float]]  # the least and the greatest of each continuous action
    dtype: str  # of observations
    has_cost: bool
    can_terminate: bool
    lags: int  # the past rows that the models read
    length: int  # of an episode
    # Of the return and of the cost: the operator's mean, its standard error, and how far the
    # judges are from it when they play the operator.
    operator: dict[str, list[float]]
    variety: list[float]  # for each action: its spread beyond the operator's rule, in half ranges

    @property
    def observation_space(self) -> spaces.Box:
        return spaces.Box(-np.inf, np.inf, (len(self.observed),), np.dtype(self.dtype).type)

    @property
    def action_space(self) -> Any:
        if self.choices:
            return spaces.Discrete(len(self.choices), start=self.first_choice)
        return spaces.Box(*np.array(self.bounds, np.float32))


def folder_of(name: str) -> Path:
    return Path(name.removeprefix(FITTED)).expanduser()


def read_simulator(folder: Path) -> tuple[About, Arrays]:
    document = read_versioned_json(folder / ABOUT_FILE, _FIX)
    with refusing_damage(folder / ABOUT_FILE, _FIX, "is damaged"):
        about = About(**{name: document[name] for name in About.__annotations__})
    return about, read_arrays(folder / MODEL_FILE)


def read_arrays(file: Path) -> Arrays:
    with refusing_damage(file, _FIX), file.open("rb") as stream, h5py.File(stream, "r") as opened:
        links = {type(opened.get(name, getlink=True)) for name in opened}
        if links != {h5py.HardLink} or any(x.external or x.is_virtual for x in opened.values()):
            raise UsageError(f"{file} points to other files. {_FIX}")
        check_fits(sum(x.nbytes for x in opened.values()), file, _FIX)
        return {name: np.asarray_chkfinite(x[()]) for name, x in opened.items()}


def files_of(about: About, model: Arrays, log: Arrays) -> dict[str, bytes]:
    text = json.dumps({"format_version": FORMAT_VERSION, **asdict(about)}, indent=2)
    return {ABOUT_FILE: f"{text}\n".encode(), MODEL_FILE: _h5(model), LOG_FILE: _h5(log)}


def _h5(arrays: Mapping[str, Any]) -> bytes:
    with h5py.File(content := io.BytesIO(), "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, track_times=False)
    return content.getvalue()
