"""Checkpoints: everything that the next iteration reads, as one npz."""

import logging
from pathlib import Path

from agents.errors import UsageError
from agents.runs.run_folder import CHECKPOINTS, saved_checkpoints
from agents.system.memory import TooLarge
from agents.system.storage import (
    FORMAT_VERSION,
    State,
    check_version,
    read_state,
    replacing,
    write_state,
)

log = logging.getLogger("agents")

KEPT = 2


def save_checkpoint(run: Path, step: int, state: State) -> None:
    folder = run / CHECKPOINTS
    folder.mkdir(exist_ok=True)
    with replacing(folder / f"{step}.npz") as file:
        write_state(file, {"format_version": FORMAT_VERSION, **state})
    saved = saved_checkpoints(run)
    # Any that are further on than this one were found damaged when the run resumed.
    kept = [path for path in saved if int(path.stem) <= step][-KEPT:]
    for path in [*saved, *folder.glob(".*.partial")]:
        if path not in kept:
            path.unlink()


def read_latest(run: Path) -> State:
    """The newest checkpoint that is whole."""
    fix = f"Restore it from a copy, or start a new run with model_load_path_prefix={run}"
    saved = saved_checkpoints(run)
    if not saved:
        raise UsageError(f"{run / CHECKPOINTS} holds no checkpoint. {fix}")
    while True:
        path = saved.pop()
        try:
            state = read_state(path, f"Going back to {saved[-1].name}." if saved else fix)
        except UsageError as error:
            if not saved or isinstance(error, TooLarge):
                raise
            log.warning(str(error))
            continue
        if "format_version" not in state:
            raise UsageError(f"{path} is not a checkpoint. {fix}")
        check_version(int(state["format_version"]), path)
        return state
