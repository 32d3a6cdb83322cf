"""Which code a run may name: only what this user has trained with, in the place where it was.

The list lies outside every run folder, so a run from elsewhere cannot add to it. It holds
only digests, and none of a secret.
"""

import hashlib
import importlib.util
import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from agents.config import environment as kinds
from agents.config.base import folded
from agents.config.sources import all_presets, file_of
from agents.config.stored import holds_code, restore_value
from agents.envs.lookup import search_working_directory
from agents.errors import UsageError
from agents.runs.environment_keys import NAMING_CODE, keys_of, record_environment
from agents.system.storage import refusing_damage

_FLAGS = {"environment": "--env ", "action_mask": "--action-mask ", "env_wrappers": "--wrapper "}


def trust_keys(keys: Mapping[str, Any]) -> None:
    """Note all in a config that chooses its environment's code."""
    for mark, key, _ in _choices(keys):
        # A name that leads to no module may lead to another's later.
        if "." in key or key == "env_wrappers" or not mark.endswith(" in None"):
            _trust(mark)


def check_trusted(keys: Mapping[str, Any], folder: Path) -> None:
    """Refuse keys from a run, if they choose code that this user has not trained with.

    Arguments count too: they can name a file to load, or a class to import.
    """
    with refusing_damage(f"The config in {folder}", "Restore it from a copy.", "is damaged"):
        choices = list(_choices(folded(keys)))
    new = {mark: name for mark, name, _ in choices if not _mark(mark).exists()}
    for cfg in all_presets() if new else ():
        for mark, _, _ in _choices(cfg):
            new.pop(mark, None)
    if new:
        # --wrapper replaces the whole list, so one new wrapper brings them all.
        flags = [flag for _, name, flag in choices if name in new.values()]
        named = ", ".join(f"{key}={keys.get(key, '...')}" for key in dict.fromkeys(new.values()))
        raise UsageError(
            f"{folder} names code ({named}) that you have not trained with. Arguments count too. "
            f"If you trust it, name it yourself, with --cfg FILE.py or with: {' '.join(flags)}"
        )


def trust_config_file(source: str) -> None:
    if file := file_of(source):
        _trust(str(file))


def trusted_config_file(source: str, folder: Path) -> str:
    """The source that a run recorded, if it is a preset or this user's own file."""
    file = file_of(source)
    if file is None or _mark(str(file)).exists():
        return source
    raise UsageError(
        f"{folder} names the config file {file}, which is code that you have not trained with. "
        "If you trust it, name it yourself with --cfg FILE.py."
    )


def flag_of(name: str) -> str:
    """How the command line sets a key or an entry, up to its value."""
    key, _, entry = name.partition(".")
    return f"--env-arg {entry}=" if key == "env_kwargs" else _FLAGS.get(name, f"--set {name}=")


def _choices(keys: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """For all that chooses code: its line in the list, its key, and the flag that names it."""
    recorded = record_environment(keys)
    names = {key: str(recorded.get(key, "")) for key in NAMING_CODE}
    if kinds.names_code(keys.get("demonstrations")):
        names["demonstrations"] = keys["demonstrations"]
    rivals = recorded.get("opponents", {})
    by_key = {f"opponents.{k}": x for k, x in rivals.items()} if type(rivals) is dict else {}
    for key, name in (by_key or {"opponents": rivals}).items():
        if kinds.names_code(name):
            yield f"{name} in {_module_place(name)}", key, flag_of(key) + shlex.quote(name)
    for key, name in names.items():
        if kinds.is_fitted(name):  # its folder holds no code
            continue
        if (":" in name and isinstance(keys[key], str)) or _module_place(name):
            yield f"{name} in {_module_place(name)}", key, flag_of(key) + shlex.quote(name)
    for key in keys_of(kinds.arguments, kinds.schedules):
        for name, value in recorded.get(key, {}).items():
            # Our schedules give only numbers, and no folder can give code.
            if not (callable(plain := restore_value(value)) or holds_code(value)):
                flag = flag_of(f"{key}.{name}").split(" ", 1)
                text = f"{flag[0]} {shlex.quote(flag[1] + repr(plain))}"
                yield f"argument {name} {json.dumps(value)}", f"{key}.{name}", text
    for name, kwargs in recorded.get("env_wrappers", ()):
        given = ", ".join(f"{key}={value!r}" for key, value in restore_value(kwargs).items())
        flag = ["--wrapper", shlex.quote(f"{name}({given})" if given else name)]
        mark = f"wrapper {name} in {_module_place(name)} {json.dumps(kwargs)}"
        yield mark, "env_wrappers", " ".join(flag)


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
        _mark(code).write_bytes(b"")
