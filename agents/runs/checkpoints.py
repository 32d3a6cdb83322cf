"""Checkpoints, each one npz of all that the next iteration reads, and resuming from one."""

import json
import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from agents.config.base import AgentConfig
from agents.config.keys import Scope
from agents.config.limits import names_of
from agents.config.stored import as_text, holds_code, is_code, record, restore_value
from agents.deploy.description import read_description
from agents.deploy.folder import find_model
from agents.errors import UsageError
from agents.runs.run_folder import (
    CHECKPOINTS,
    changed_keys,
    has_no_results,
    read_config,
    saved_checkpoints,
)
from agents.spaces.nested import describe, mismatch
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

_SPACES = ".spaces"
_NORMALIZER_KEYS = {"clip_observations": "clip_obs", "num_stab_envnorm": "epsilon"}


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


def resumed_state(folder: Path, config: AgentConfig, spaces: Mapping[str, Any]) -> State | None:
    """The newest checkpoint under this config, or None if the run died before it had results.

    Its notes get `changed`, the keys that differ, and `task_changed` if old scores do not compare.
    """
    before, after = read_config(folder), record(config)
    changed = changed_keys(before, after)
    state = None if has_no_results(folder) else read_latest(folder)
    names = names_of(restore_value(before.get("cost_limit")))
    if state and not is_code(before.get("cost_limit")) and names != config.cost_names:
        raise UsageError(
            f"The run has critics for {' and '.join(names) or 'one cost'}, so cost_limit cannot "
            f"change to {as_text(after['cost_limit'])} in a resume. Start a new run."
        )
    for name in changed:
        old, new = as_text(before[name]), as_text(after[name])
        is_edit = holds_code(before[name]) and holds_code(after[name])
        if state and config.rules()[name].scope in (Scope.MODEL, Scope.START) and not is_edit:
            raise UsageError(
                f"{name} cannot change from {old} to {new} in a resume, since the run's weights "
                "rest on it. Keep it, or start a new run."
            )
        change = f"from {old} to {new}" if old != new else f"in the code of {new}"
        log.warning(f"The config has changed since the run began: {name}, {change}.")
    if state is None:
        return None
    for role, saved in saved_spaces(folder, state).items():
        if fault := mismatch(role, saved, spaces[role]):
            raise UsageError(f"{folder} was trained on {fault}. Resume with its own environment.")
    for name, entry in _NORMALIZER_KEYS.items():
        if name in changed:
            state["normalizer"][entry] = getattr(config, name) or math.inf
    notes = json.loads(str(state["progress"]["notes"]))
    if changed:
        notes["changed"] = changed
    if any(config.rules()[name].scope is Scope.TASK for name in changed):
        notes["task_changed"] = True
    state["progress"]["notes"] = json.dumps(notes)
    return state


def spaces_state(spaces: Mapping[str, Any]) -> State:
    """The part of a checkpoint that `resumed_state` compares."""
    return {_SPACES: json.dumps({role: describe(space) for role, space in spaces.items()})}


def saved_spaces(folder: Path, state: State) -> dict[str, Any]:
    if _SPACES in state:
        return json.loads(str(state[_SPACES]))
    with suppress(UsageError):  # in format 1, only the models have them
        model = read_description(find_model(folder)).to_json()
        return {role: model[f"{role}_space"] for role in ("observation", "action")}
    return {}
