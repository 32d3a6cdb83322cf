"""Which code a run may name: only what this user has trained with, in the place where it was.

The list lies outside every run folder, so a run from elsewhere cannot add to it.
"""

import hashlib
import importlib.util
import json
import os
import re
import shlex
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from agents.config.base import folded
from agents.config.environment import names_code
from agents.config.sources import all_presets, file_of
from agents.config.stored import essence, record_value, restore_value
from agents.envs.lookup import search_working_directory
from agents.errors import UsageError
from agents.runs.environment_keys import ARGUMENT_KEYS, NAME_KEYS, record_environment
from agents.runs.run_folder import CONFIG_FILE, read_config

_SAME_MOMENT = 60  # seconds


def trust_environment(name: str) -> None:
    if place := _module_place(name):
        _trust(f"{name} in {place}")


def trust_keys(keys: Mapping[str, Any]) -> None:
    """Note all in a config that chooses its environment's code."""
    recorded = record_environment(keys)
    for name in NAME_KEYS:
        trust_environment(str(recorded.get(name, "")))
    if names_code(controller := keys.get("demonstrations")):
        trust_environment(str(controller))
    for mark, _ in _choices(recorded):
        _trust(mark)


def check_trusted(keys: Mapping[str, Any], folder: Path) -> None:
    """Refuse keys from a run, if they choose code that this user has not trained with.

    Arguments count too: they can name a file to load, or a class to import.
    """
    try:
        recorded = record_environment(keys)
        new = {mark: flag for mark, flag in _choices(recorded) if not _mark(mark).exists()}
    except (TypeError, ValueError, AttributeError) as error:
        raise UsageError(f"The environment's keys in {folder} are damaged ({error}).") from None
    for name in NAME_KEYS:
        trusted_environment(str(recorded.get(name, "")), folder, name)
    if names_code(keys.get("demonstrations")):
        trusted_environment(keys["demonstrations"], folder, "demonstrations")
    for cfg in all_presets() if new else ():
        for mark, _ in _choices(record_environment(cfg)):
            new.pop(mark, None)
    if new:
        is_wrapper = any(flag.startswith("--wrapper") for flag in new.values())
        # The flag replaces the whole list of wrappers.
        flags = [
            flag
            for mark, flag in _choices(recorded)
            if mark in new or (is_wrapper and flag.startswith("--wrapper"))
        ]
        raise UsageError(
            f"{folder} gives its environment arguments or wrappers that you have not trained with, "
            "and those can choose code. If you trust them, name them yourself, with --cfg FILE.py "
            f"or with: {' '.join(flags)}"
        )


def unnamed(
    recorded: Mapping[str, Any], named: Mapping[str, Any], same_in: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The recorded keys that the user has not replaced, and that a trusted config does not have."""
    own, left = same_in or {}, {}
    for key, value in folded(recorded).items():
        if isinstance(value, Mapping):
            value = {name: x for name, x in value.items() if f"{key}.{name}" not in named}
        if key not in named and not (key in own and record_value(own[key]) == record_value(value)):
            left[key] = value
    return left


def trust_config_file(source: str) -> None:
    if file := file_of(source):
        _trust(str(file))


def trusted_config_file(source: str, folder: Path) -> str:
    """The source that a run recorded, if it is a preset or this user's own file."""
    file = file_of(source)
    if file is None or _mark(str(file)).exists() or _made_here_before_the_list(folder, file):
        trust_config_file(source)  # a resume will write a format that is on the list
        return source
    raise UsageError(
        f"{folder} names the config file {file}, which is code that you have not trained with. "
        "If you trust it, name it yourself with --cfg FILE.py."
    )


def trusted_environment(name: str, folder: Path, key: str = "environment") -> str:
    """The environment that a run or model recorded, if it is an id or this user's own code."""
    place = _module_place(name)
    if ":" not in name or (
        place
        and (_mark(f"{name} in {place}").exists() or _made_here_before_the_list(folder, place))
    ):
        return name
    fault = f"code in {place}" if place else "code"
    flag = {"environment": "--env ", "action_mask": "--action-mask "}.get(key, f"--set {key}=")
    raise UsageError(
        f"{folder} names the {key} {name}, which is {fault} that you have not trained with. "
        f"If you trust it, name it yourself, with {flag}module:callable or with --cfg FILE.py."
    )


def _choices(recorded: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """For each argument and wrapper, its line in the list, and the flag that names it."""
    for key in ARGUMENT_KEYS:
        flag = "--env-arg " if key == "env_kwargs" else f"--set {key}."
        for name, value in recorded.get(key, {}).items():
            if not callable(plain := restore_value(value)):  # our schedules give only numbers
                text = shlex.quote(f"{name}={plain!r}")
                yield f"argument {name} {json.dumps(essence(value))}", flag + text
    for name, kwargs in recorded.get("env_wrappers", ()):
        given = ", ".join(f"{key}={value!r}" for key, value in restore_value(kwargs).items())
        mark = f"wrapper {name} in {_module_place(name)} {json.dumps(essence(kwargs))}"
        yield mark, "--wrapper " + shlex.quote(f"{name}({given})" if given else name)


def _module_place(name: str) -> Path | None:
    """Where the top package of 'module:callable' would be imported from. Nothing is imported."""
    found = re.fullmatch(r"(?!__main__)(\w+)[\w.]*:\w[\w./-]*", name)
    if found is None:
        return None
    search_working_directory()
    with suppress(ValueError):
        spec = importlib.util.find_spec(found[1])
        if spec and (spec.has_location or spec.submodule_search_locations):
            return Path(next(iter(spec.submodule_search_locations or [str(spec.origin)]))).resolve()
    return None


def _mark(code: str) -> Path:
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(home, "keras-agents", "trusted", hashlib.sha256(os.fsencode(code)).hexdigest())


def _trust(code: str) -> None:
    with suppress(OSError):  # without a home to write to, the code must be named each time
        _mark(code).parent.mkdir(parents=True, exist_ok=True)
        _mark(code).write_bytes(os.fsencode(code))


def _made_here_before_the_list(folder: Path, code: Path) -> bool:
    """For runs of format 1. Training names its event file by the host and by the moment at which
    it writes config.json, and no archive or copy can set that file's change time."""
    folder = folder.resolve()
    folder = folder.parents[1] if folder.parent.name == "models" else folder
    run = min(folder.glob("seed-*"), default=folder)
    events = max((path.name for path in run.glob("events.out.tfevents.*")), default="")
    found = re.match(rf"events\.out\.tfevents\.(\d+)\.{re.escape(socket.gethostname())}\.", events)
    if not (found and (run / CONFIG_FILE).exists()) or code.is_relative_to(folder):
        return False
    age = abs((run / CONFIG_FILE).stat().st_ctime - int(found[1]))
    return age < _SAME_MOMENT and read_config(run)["format_version"] == 1
