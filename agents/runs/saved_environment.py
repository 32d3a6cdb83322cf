"""The environment that a saved model was trained or evaluated on."""

import logging
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium

from agents.config.base import AgentConfig, folded
from agents.config.environment import is_object, mask_source
from agents.config.keys import Rule
from agents.config.stored import as_text, differs, holds_code, restore_value
from agents.deploy.description import read_description
from agents.errors import UsageError
from agents.runs.environment_keys import record_environment
from agents.runs.trust import check_trusted, unnamed

log = logging.getLogger("agents")

_KEYS = ("environment", "env_kwargs", "env_wrappers", "info_aggregates", "action_mask")
_OF_EVALUATION = ("eval_environment", "eval_env_kwargs")
_CANNOT_BE_IMPORTED = re.compile(r"^__main__:|<|\(| object$")


def saved_environment(
    folder: Path | None, cfg: Mapping[str, Any], named: dict[str, Any], evaluation: bool = False
) -> dict[str, Any]:
    """The keys for `EnvSource.of`: as the model recorded them, under `cfg`, under `named`.

    With `evaluation`, they are those of the evaluation environment.
    """
    cfg = folded(cfg)
    keys = _chosen(cfg, evaluation) | named
    described = cfg if "environment" in cfg or not folder else read_description(folder).env_keys
    if folder and "environment" not in cfg:  # a config describes its environment whole
        keys = rebuilt_keys(folder, _chosen(described, evaluation), keys) | keys
    elif folder:
        _note_differences(
            read_description(folder).env_keys, record_environment(folded(cfg | named))
        )
    keys = folded(keys)
    # Another environment may not take all of training's arguments.
    is_other = "environment" in named or (evaluation and described.get("eval_environment"))
    own = {*(described.get("eval_env_kwargs") or ()), *folded(named).get("env_kwargs", ())}
    inherited = tuple(x for x in keys.get("env_kwargs", ()) if is_other and x not in own)
    return {name: checked_key(name, x) for name, x in keys.items()} | (
        {"inherited": inherited} if inherited else {}
    )


def checked_key(name: str, value: Any) -> Any:
    rule = (
        Rule(mask_source, "", False, False) if name == "action_mask" else AgentConfig.rules()[name]
    )
    return rule.check(name, value)


def rebuilt_keys(
    folder: Path, recorded: Mapping[str, Any], named: Mapping[str, Any]
) -> dict[str, Any]:
    """A model's `env_keys` as config keys. Those that the user has not named must be trusted."""
    keys = {name: restore_value(value) for name, value in recorded.items()}
    left = unnamed(keys, named)
    # A class from a notebook or a script is there to be used, and only by that same program.
    if own := _class_in_main(left.get("environment", ""), gymnasium.Env):
        keys["environment"] = own
        del left["environment"]
    wrappers = [
        (_class_in_main(x, gymnasium.Wrapper) or x, kw) for x, kw in left.get("env_wrappers", ())
    ]
    _check_can_be_made(
        left | {"env_wrappers": [x for x in wrappers if isinstance(x[0], str)]}, folder
    )
    check_trusted(left, folder)
    return keys | ({"env_wrappers": wrappers} if wrappers else {})


def has_own_evaluation(folder: Path | None, cfg: Mapping[str, Any]) -> bool:
    keys = folded(cfg) if "environment" in cfg or not folder else read_description(folder).env_keys
    return any(keys.get(name) not in (None, {}) for name in _OF_EVALUATION)


def _note_differences(trained: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    for name, flag in (("env_kwargs", "--env-arg"), ("env_wrappers", "--wrapper")):
        if differs(trained.get(name), given.get(name)):
            log.warning(
                f"The config's {name} is {as_text(given.get(name))}, but the run was trained with "
                f"{as_text(trained.get(name))}. To play as it was trained, add {flag}."
            )


def _chosen(keys: Mapping[str, Any], evaluation: bool) -> dict[str, Any]:
    chosen = {name: keys[name] for name in _KEYS if name in keys}
    if evaluation and (other := keys.get("eval_environment")) is not None:
        chosen["environment"] = other
        if is_object(other):
            chosen.pop("env_kwargs", None)
    if evaluation and keys.get("eval_env_kwargs"):
        chosen["env_kwargs"] = {**chosen.get("env_kwargs", {}), **keys["eval_env_kwargs"]}
    return chosen


def _class_in_main(name: str, base: type) -> Any:
    module, _, attribute = name.partition(":")
    found = getattr(sys.modules[module], attribute, None) if module == "__main__" else None
    return found if isinstance(found, type) and issubclass(found, base) else None


def _check_can_be_made(keys: Mapping[str, Any], folder: Path) -> None:
    def refuse(what: str, flag: str) -> UsageError:
        return UsageError(
            f"{folder} was trained with {what}, which existed only in the Python that trained it. "
            f"Pass {flag}, or the config file as --cfg FILE.py. In Python, pass the config "
            "as cfg."
        )

    if _CANNOT_BE_IMPORTED.search(name := str(keys.get("action_mask", ""))):
        raise refuse(f"the action_mask {name}", "--action-mask module:callable")
    if _CANNOT_BE_IMPORTED.search(name := keys.get("eval_environment", "")):
        raise refuse(f"the eval_environment {name}", "--as-trained")
    if _CANNOT_BE_IMPORTED.search(name := keys.get("environment", "")):
        is_registered = name.endswith(" object") and ":" not in name
        flag = name.removesuffix(" object") if is_registered else "ID|module:callable"
        raise refuse(f"the environment {name}", f"--env {flag} with any --env-arg and --wrapper")
    for name, value in keys.get("env_kwargs", {}).items():
        if holds_code(value):
            raise refuse(f"an object as the argument {name}", f"--env-arg {name}=VALUE")
    for name, kwargs in keys.get("env_wrappers", ()):
        if _CANNOT_BE_IMPORTED.search(name) or holds_code(kwargs):
            raise refuse(f"the wrapper {name} or its arguments", "each --wrapper module:callable")
