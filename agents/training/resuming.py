"""The config with which a stopped run goes on."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agents.config.base import canonical
from agents.config.record import as_text, differs, is_code, record_value, restore_value
from agents.config.sources import load_config
from agents.errors import UsageError
from agents.training.run_folder import ABOUT_THE_RUN, read_config

log = logging.getLogger("agents")


def resumed_config(folder: Path, algorithm: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Plain values as in config.json, code from the run's config file, and `changes` on top."""
    document, changes = read_config(folder), canonical(changes)
    if document.get("algorithm") != algorithm:
        raise UsageError(
            f"{folder} is a run of {document.get('algorithm')}, not of {algorithm}. "
            f"Resume it with: python -m agents.{document.get('algorithm')} --resume {folder}"
        )
    recorded = {name: value for name, value in document.items() if name not in ABOUT_THE_RUN}
    cfg = {name: restore_value(value) for name, value in recorded.items() if not is_code(value)}
    needed = [name for name in recorded if name not in cfg and name not in changes]
    in_source = _from_source(document.get("source"), algorithm, required=bool(needed))
    if missing := [name for name in needed if name not in in_source]:
        raise UsageError(
            f"The run's {' and '.join(missing)} is Python code, which {folder} does not hold. "
            "Give the config again: --cfg FILE.py, or resume(run, cfg) in Python."
        )
    _report_edits(document, in_source, [name for name in cfg if name not in changes])
    return cfg | {name: in_source[name] for name in needed} | changes


def report_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """Name each key whose recorded value differs from the one in config.json."""
    for name, value in after.items():
        if name in before and differs(before[name], value):
            old, new = as_text(before[name]), as_text(value)
            change = f"from {old} to {new}" if old != new else f"in the code of {new}"
            log.warning(f"The config has changed since the run began: {name}, {change}.")


def source_record(name: str, cfg: Mapping[str, Any]) -> dict[str, Any]:
    """Where a config came from and what it said there, so that later edits can be told."""
    return {"name": name, "keys": {key: record_value(value) for key, value in cfg.items()}}


def _from_source(source: Any, algorithm: str, required: bool) -> dict[str, Any]:
    try:
        return load_config(source["name"], algorithm) if source else {}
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
