"""Checkpoints: everything that the next iteration reads, as one npz."""

import logging
from pathlib import Path
from typing import Any

import keras
import numpy as np

from agents.errors import UsageError, diverged
from agents.storage import (
    FORMAT_VERSION,
    State,
    Stateful,
    check_version,
    in_order,
    numbered,
    read_state,
    replacing,
    write_state,
)
from agents.training.run_folder import CHECKPOINTS, saved_checkpoints

log = logging.getLogger("agents")

KEPT = 2


def capture(agent: Any) -> State:
    """The state of each public attribute that is a model, optimiser, variable or `Stateful`."""
    state = {}
    for name, part in _parts(agent).items():
        if isinstance(part, Stateful):
            state[name] = part.state()
        else:
            values = [variable.numpy() for variable in _variables(part)]
            if not all(np.isfinite(value).all() for value in values):
                raise diverged(f"A weight of {name}", agent.step)
            state[name] = numbered(values)
    return state


def restore(agent: Any, state: State) -> None:
    """The inverse of `capture`."""
    for name, part in _parts(agent).items():
        try:
            if isinstance(part, Stateful):
                part.restore(state[name])
                continue
            for variable, value in zip(
                _variables(part), in_order(state.get(name, {})), strict=True
            ):
                if tuple(variable.shape) != value.shape:
                    raise ValueError(f"it has shape {value.shape}, not {tuple(variable.shape)}")
                variable.assign(value)
        except (KeyError, ValueError) as error:
            raise UsageError(
                f"The checkpoint's {name} does not fit this config ({error}). Resume with the "
                "environment, networks and sizes that the run began with."
            ) from None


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
            if not saved:
                raise
            log.warning(str(error))
            continue
        if "format_version" not in state:
            raise UsageError(f"{path} is not a checkpoint. {fix}")
        check_version(int(state["format_version"]), path)
        return state


def _parts(agent: Any) -> dict[str, Any]:
    kinds = (keras.Layer, keras.Optimizer, keras.Variable, Stateful)
    return {
        name: part
        for name, part in vars(agent).items()
        if not name.startswith("_") and isinstance(part, kinds)
    }


def _variables(part: Any) -> list[Any]:
    if isinstance(part, keras.Variable):
        return [part]
    return part.weights if isinstance(part, keras.Layer) else part.variables
