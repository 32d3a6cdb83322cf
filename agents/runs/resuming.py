"""The config and the checkpoint with which a stopped run goes on."""

import json
import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from agents.config.base import AgentConfig, canonical
from agents.config.keys import Scope
from agents.config.limits import names_of
from agents.config.sources import load_config
from agents.config.stored import (
    as_text,
    differs,
    holds_code,
    is_code,
    record,
    record_value,
    restore_value,
)
from agents.deploy.description import read_description
from agents.deploy.folder import find_model
from agents.errors import UsageError
from agents.runs.checkpoints import read_latest
from agents.runs.run_folder import ABOUT_THE_RUN, has_no_results, read_config
from agents.runs.trust import check_trusted, trusted_config_file, unnamed
from agents.spaces.nested import describe, from_description, mismatch
from agents.spaces.observations import ObservationLayout
from agents.system.storage import State

log = logging.getLogger("agents")

_SPACES = ".spaces"
_NORMALIZER_KEYS = {"clip_observations": "clip_obs", "num_stab_envnorm": "epsilon"}


def resumed_config(folder: Path, algorithm: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Plain values as in config.json, code from the run's config file, and `changes` on top."""
    document, changes = read_config(folder), canonical(changes)
    if document.get("algorithm") != algorithm:
        raise UsageError(
            f"{folder} is a run of {document.get('algorithm')}, not of {algorithm}. "
            f"Resume it with: python -m agents.{document.get('algorithm')} --resume {folder}"
        )
    recorded = {name: value for name, value in document.items() if name not in ABOUT_THE_RUN}
    cfg = {name: restore_value(value) for name, value in recorded.items() if not holds_code(value)}
    needed = [name for name in recorded if name not in cfg and name not in changes]
    in_source = from_source(folder, document.get("source"), algorithm, required=bool(needed))
    check_trusted(unnamed(cfg, changes, same_in=in_source), folder)
    if document["format_version"] == 1:
        cfg = _as_in_version_1(folder) | cfg
    if missing := [name for name in needed if name not in in_source]:
        raise UsageError(
            f"The run's {' and '.join(missing)} is Python code, which {folder} does not hold. "
            "Give the config again: --cfg FILE.py, or resume(run, cfg) in Python."
        )
    _report_edits(document, in_source, [name for name in recorded if name in cfg.keys() - changes])
    return cfg | {name: in_source[name] for name in needed} | changes


def resumed_state(folder: Path, config: AgentConfig, spaces: Mapping[str, Any]) -> State | None:
    """The newest checkpoint under this config, or None if the run died before it had results."""
    before, after = read_config(folder), record(config)
    changed = [name for name in after if name in before and differs(before[name], after[name])]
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
    for role, saved in _saved_spaces(folder, state).items():
        if fault := mismatch(role, saved, spaces[role]):
            raise UsageError(f"{folder} was trained on {fault}. Resume with its own environment.")
    for name, entry in _NORMALIZER_KEYS.items():
        if name in changed:
            state["normalizer"][entry] = getattr(config, name) or math.inf
    notes = json.loads(str(state["progress"]["notes"]))
    state["progress"]["notes"] = json.dumps(notes | ({"changed": changed} if changed else {}))
    return state


def spaces_state(spaces: Mapping[str, Any]) -> State:
    """The part of a checkpoint that `resumed_state` compares."""
    return {_SPACES: json.dumps({role: describe(space) for role, space in spaces.items()})}


def _as_in_version_1(folder: Path) -> dict[str, Any]:
    """Keys that did not exist, with the values that do what was done then."""
    saved = _saved_spaces(folder, {}).get("observation")
    has_stack = not saved or ObservationLayout(from_description(saved), True).joins_frames
    return {"reseed_interval": 1, "join_frames": False if has_stack else None}


def _saved_spaces(folder: Path, state: State) -> dict[str, Any]:
    if _SPACES in state:
        return json.loads(str(state[_SPACES]))
    with suppress(UsageError):  # in format 1, only the models have them
        model = read_description(find_model(folder)).to_json()
        return {role: model[f"{role}_space"] for role in ("observation", "action")}
    return {}


def source_record(name: str, cfg: Mapping[str, Any]) -> dict[str, Any]:
    """Where a config came from and what it said there, so that later edits can be told."""
    return {"name": name, "keys": {key: record_value(value) for key, value in cfg.items()}}


def from_source(folder: Path, source: Any, algorithm: str, required: bool) -> dict[str, Any]:
    try:
        return load_config(trusted_config_file(source["name"], folder), algorithm) if source else {}
    except UsageError as error:
        if required:
            raise UsageError(f"{error} If the run's config file has moved, pass --cfg.") from None
        return {}


def _report_edits(document: dict[str, Any], in_source: dict[str, Any], kept: list[str]) -> None:
    if not in_source:
        return
    source = document["source"]
    now = source_record(source["name"], in_source)["keys"]
    for name in kept:
        if differs(source["keys"].get(name), now.get(name)):
            log.warning(
                f"{name} has changed in {source['name']} since the run began. The run keeps "
                f"{as_text(document[name])}; pass --cfg or --set to change it."
            )
