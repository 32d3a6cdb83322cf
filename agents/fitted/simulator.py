"""`fit_simulator`: a log in, a folder and a report out."""

import os
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from agents.config.keys import Rule, whole
from agents.envs.fitted import folder as files
from agents.envs.fitted.dynamics import Dynamics
from agents.errors import UsageError
from agents.fitted.log import Columns, Signal, read_log
from agents.fitted.report import Report
from agents.fitted.rows import Rows
from agents.results.pictures import save_picture
from agents.system.storage import replace_folder


def fit_simulator(
    table: Any,
    out: str | os.PathLike[str],
    *,
    observe: str | Sequence[str] = (),
    act: str | Sequence[str] = (),
    reward: Signal | None = None,
    cost: Signal | None = None,
    time: str | None = None,
    episode: str | None = None,
    terminated: str | None = None,
    discrete: bool = False,
    seed: int = 0,
) -> str:
    """Fit the environment `fitted:<out>` to a DataFrame or a file, and give its report.

    The options are those of `python -m agents.fit`.
    """
    folder, seed = Path(out).expanduser().absolute(), Rule(whole(), "").check("seed", seed)
    _check_free(folder)
    names = (
        [x.strip() for x in of.split(",")] if isinstance(of, str) else of for of in (observe, act)
    )
    columns = Columns(*map(tuple, names), reward, cost, time, episode, terminated, discrete)  # type: ignore[arg-type,call-arg]
    rows = Rows(log := read_log(table, columns))
    from agents.fitted.fitting import fit  # bad input does not wait for TensorFlow

    about, arrays = fit(rows, np.random.default_rng(seed))
    report = Report(rows, Dynamics(about, arrays, "trainers"))
    text = "\n".join(report.lines())
    recording = {
        "observations": log.observation,
        "actions": np.int64(log.action[:, 0]) + about.first_choice
        if log.choices
        else np.float32(log.action),
        "rewards": log.earned[:, 0],
        "terminations": log.terminated,
        "truncations": log.is_last & ~log.terminated,
    }
    content = files.files_of(about, arrays, recording) | {files.REPORT_FILE: f"{text}\n".encode()}
    if find_spec("matplotlib"):
        with tempfile.TemporaryDirectory() as scratch:
            save_picture(report.draw, picture := Path(scratch, files.PICTURE_FILE))
            content[picture.name] = picture.read_bytes()
    _check_free(folder)
    replace_folder(folder, content)
    return text


def _check_free(folder: Path) -> None:
    """Runs that were trained on a simulator still name it, so none is replaced."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UsageError(f"{folder} exists. Name a new folder with --out, or delete it.")
    above = next(x for x in folder.parents if x.exists())
    if not (above.is_dir() and os.access(above, os.W_OK)) or folder == Path.cwd():
        raise UsageError(f"{folder} cannot be made. Choose another place.")
