"""A saved config as keys again: for a resume, for a loaded model, and for its environment."""

import logging
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium

from agents.config import environment as kinds
from agents.config.base import RATES, AgentConfig, canonical, folded
from agents.config.keys import Scope
from agents.config.secrets import HIDDEN
from agents.config.sources import file_of, load_config
from agents.config.stored import as_text, differs, holds_code, record_keys, restore_keys
from agents.deploy.description import read_description
from agents.deploy.folder import DESCRIPTION_FILE, find_model
from agents.errors import UsageError
from agents.migrations.configs import model_keys_of_format_1, run_keys_of_format_1
from agents.migrations.defaults import earlier_defaults
from agents.runs.checkpoints import saved_spaces
from agents.runs.environment_keys import (
    NAMING_CODE,
    OF_ENVIRONMENTS,
    RULES,
    kept_in_models,
    record_environment,
)
from agents.runs.run_folder import CONFIG_FILE, config_keys, read_config
from agents.runs.trust import check_trusted, flag_of, trusted_config_file
from agents.system.storage import refusing_damage

log = logging.getLogger("agents")

Keys = Mapping[str, Any]

_OF_NETWORKS = ["hidden_sizes", "activation", "critic_layer_norm", "critic_batch_norm"]
_OF_NETWORKS += ["center_rewards", "gamma", "gamma_env_normalization"]
_OF_NETWORKS += ["frame_stack", "critic_only", "max_action_change", "action_change_penalty"]
_OF_NETWORKS += ["sets", "choose_from", "max_items"]
_CANNOT_BE_IMPORTED = re.compile(r"^__main__:|:.*[<(]| object$")


def recall(
    recorded: Keys,
    given: Keys,
    folder: Path,
    read_file: Callable[[], Keys] = dict,
    by_name: Keys | None = None,
    takes_edits: bool = False,
) -> dict[str, Any]:
    """Recorded keys with the `given` ones on top. Entries such as 'env_kwargs.size' stay apart.

    No folder holds code or secrets. They come from the config file if it still says the same, or
    code from its name in `by_name`. Whatever else chooses code must be given or trusted.
    """
    with refusing_damage(f"The config in {folder}", "Restore it from a copy.", "is damaged"):
        saved = _entries(restore_keys(recorded))
        names = _entries(restore_keys(by_name or {}))
        saved = {k: x for k, x in saved.items() if not {k, k.partition(".")[0]} & given.keys()}
        lacking = {name: value for name, value in saved.items() if _is_lacking(name, value)}
    if given.get("learning_rate") is not None:
        rates = (record_keys(x).get("learning_rate") for x in (given, restore_keys(recorded)))
        if differs(*rates):  # it replaces the rates that were recorded as plain values
            saved, lacking = ({k: x[k] for k in x if k not in RATES} for x in (saved, lacking))
    own, in_file, fault = {}, {}, ""
    try:
        in_file = _entries(folded(read_file())) if lacking else {}
    except UsageError as error:
        fault = f" {error}"
    for name, value in lacking.items():
        if name in in_file and (
            (takes_edits and holds_code(value)) or _is_same(name, value, in_file[name])
        ):
            own[name] = in_file[name]
        else:
            saved[name] = _from_main(name, names.get(name, saved[name]))
    left = {name: value for name, value in saved.items() if name not in own}
    if missing := {k: left[k] for k in lacking if k in left and _is_lacking(k, left[k])}:
        raise UsageError(_asking_for(missing, folder) + fault)
    check_trusted(left, folder)
    return saved | own | dict(given)


def resumed_config(
    folder: Path, algorithm: str, kind: type[AgentConfig], changes: Keys
) -> dict[str, Any]:
    """The keys of a run, with `changes` on top."""
    run, changes = read_config(folder), canonical(changes)
    if run.get("algorithm") != algorithm:
        raise UsageError(
            f"{folder} is a run of {run.get('algorithm')}, not of {algorithm}. "
            f"Resume it with: python -m agents.{run.get('algorithm')} --resume {folder}"
        )
    recorded = {name: x for name, x in config_keys(run).items() if name not in kind.unused}
    if run["format_version"] == 1:
        recorded = run_keys_of_format_1(saved_spaces(folder, {}).get("observation")) | recorded
    in_file = {}
    with suppress(UsageError):  # `recall` says so if the file is needed
        in_file = _config_file(folder)
    now = record_keys(in_file)
    # Presets have changed with the defaults, which is no edit of the user's.
    may_be_edited = in_file and (run["format_version"] >= 5 or file_of(run["source"]["name"]))
    for name in sorted(recorded.keys() - changes.keys()) if may_be_edited else ():
        before = (run["source"]["keys"].get(name), recorded[name])
        if not holds_code(recorded[name]) and all(differs(x, now.get(name)) for x in before):
            log.warning(
                f"{name} has changed in {run['source']['name']} since the run began. The run keeps "
                f"{as_text(recorded[name])}; pass --cfg or --set to change it."
            )
    read_file = in_file.copy if in_file else lambda: _config_file(folder)
    return folded(recall(recorded, changes, folder, read_file, takes_edits=True))


def loaded_config(folder: Path, kind: type[AgentConfig], changes: Keys) -> dict[str, Any]:
    """The keys of a new run from a model, with `changes` on top."""
    model, changes, run = read_description(folder), canonical(changes), _run_of(folder)
    in_run = read_config(run) if run else {}
    recorded = config_keys(in_run) if in_run.get("algorithm") == model.algorithm else {}
    defaults = (
        {} if model.config else model_keys_of_format_1(folder, model.algorithm, kind.has_replay)
    )
    recorded = kept_in_models(folded(defaults | recorded | model.config), kind.rules())
    code = {name: value for name, value in recorded.items() if holds_code(value)}
    others = {name: value for name, value in recorded.items() if name not in OF_ENVIRONMENTS}
    recorded = others | model.env_keys | code
    # The user has not asked for these, and they may not suit what the user has changed.
    left_out = list(kind.unused)
    if kinds.is_object(changes.get("environment")):
        left_out += ["env_kwargs", "num_envs", "workers", "eval_interval"]
    left_out += [k for k, x in {"num_envs": 1, "total_steps": 0}.items() if recorded.get(k) == x]
    recorded = {name: value for name, value in recorded.items() if name not in left_out}
    for name in kind.first_weights():  # the config of training may be given whole
        if changes.pop(name, None) is not None:
            log.warning(f"{name} is left out, since the weights are those of {folder}.")
    cfg = recall(recorded, changes, folder, lambda: _config_file(run), model.env_keys)
    return folded(cfg) | {"model_load_path_prefix": str(folder)}


def keys_of_earlier_runs(folder: Path) -> dict[str, Any]:
    """How the runs in a group or a sweep learn, if they began before the defaults were today's."""
    for file in sorted([*folder.glob(f"*/{CONFIG_FILE}"), *folder.glob(f"*/*/{CONFIG_FILE}")]):
        if (run := read_config(file.parent))["format_version"] < 5:
            kept = (Scope.LEARNING, Scope.MODEL)
            others = {name for name, rule in RULES.items() if rule.scope not in kept}
            others |= {*OF_ENVIRONMENTS, "seed", "total_steps", "workers"}
            others |= {"safe_start", "env_schedules"}
            keys = {k: x for k, x in config_keys(run).items() if k not in others}
            return restore_keys({k: x for k, x in keys.items() if not _is_lacking(k, x)})
    return {}


def network_keys(path: Any, kind: type[AgentConfig]) -> dict[str, Any]:
    """What a saved model's weights rest on, among the keys whose defaults may be others."""
    folder = find_model(path)
    if not (folder / DESCRIPTION_FILE).exists():  # of Keras 2, or refused when it is loaded
        recorded = earlier_defaults("ddpg" if kind.has_replay else "ppo")
    else:
        model = read_description(folder)
        recorded = model.config or earlier_defaults(model.algorithm)
    keys = {"critic_batch_norm": False} | dict(recorded)
    own = restore_keys({k: keys[k] for k in _OF_NETWORKS if k in keys and k in kind.rules()})
    return {name: kind.rules()[name].check(name, value) for name, value in own.items()}


def saved_environment(
    folder: Path | None, cfg: Keys, named: Keys, evaluation: bool = False
) -> dict[str, Any]:
    """The keys for `EnvSource.of`: as the model recorded them, under `cfg`, under `named`.

    With `evaluation`, they are those of the evaluation environment.
    """
    described = cfg = folded(cfg)
    keys = _chosen(cfg, evaluation) | dict(named)
    if folder and "environment" in cfg:  # a config describes its environment whole
        _note_differences(folder, record_environment(folded(cfg | dict(named))))
    elif folder:
        described = read_description(folder).env_keys
        recorded, run = _chosen(described, evaluation), _run_of(folder)
        keys = recall(recorded, keys, folder, lambda: _chosen(_config_file(run), evaluation))
    keys = {name: RULES[name].check(name, value) for name, value in folded(keys).items()}
    # Another environment may not take all of training's arguments.
    is_other = "environment" in named or (evaluation and described.get("eval_environment"))
    own = {*(described.get("eval_env_kwargs") or ()), *folded(named).get("env_kwargs", ())}
    inherited = tuple(x for x in keys.get("env_kwargs", ()) if is_other and x not in own)
    return keys | ({"inherited": inherited} if inherited else {})


def has_own_evaluation(folder: Path | None, cfg: Keys) -> bool:
    keys = folded(cfg) if "environment" in cfg or not folder else read_description(folder).env_keys
    return keys.get("eval_environment") is not None or bool(keys.get("eval_env_kwargs"))


def _chosen(keys: Keys, evaluation: bool) -> dict[str, Any]:
    """The keys of one environment: that of training, or with the `eval_` keys laid over it."""
    chosen = {name: value for name, value in folded(keys).items() if name in OF_ENVIRONMENTS}
    other, arguments = chosen.pop("eval_environment", None), chosen.pop("eval_env_kwargs", None)
    if evaluation and other is not None:
        chosen["environment"] = other
        if kinds.is_object(other):
            chosen.pop("env_kwargs", None)
    if evaluation and arguments:
        chosen["env_kwargs"] = {**chosen.get("env_kwargs", {}), **arguments}
    return chosen


def _note_differences(folder: Path, given: Keys) -> None:
    trained = read_description(folder).env_keys
    for name, flag in (("env_kwargs", "--env-arg"), ("env_wrappers", "--wrapper")):
        if differs(trained.get(name), given.get(name)):
            log.warning(
                f"The config's {name} is {as_text(given.get(name))}, but the run was trained with "
                f"{as_text(trained.get(name))}. To play as it was trained, add {flag}."
            )


def _run_of(model: Path) -> Path | None:
    models = model.absolute().parent
    is_in_run = models.name == "models" and (models.parent / CONFIG_FILE).exists()
    return models.parent if is_in_run else None


def _config_file(run: Path | None) -> dict[str, Any]:
    """What the run's preset or config file says now."""
    document = read_config(run) if run else {}
    if not (run and document.get("source")):
        return {}
    return load_config(trusted_config_file(document["source"]["name"], run), document["algorithm"])


def _entries(keys: Keys) -> dict[str, Any]:
    """The inverse of `folded`."""
    entries: dict[str, Any] = {}
    for name, value in keys.items():
        if type(value) is dict and "." not in name:
            entries |= {name: {}} | {f"{name}.{inner}": x for inner, x in value.items()}
        else:
            entries[name] = value
    return entries


def _is_lacking(name: str, value: Any) -> bool:
    """Whether it has a secret, code, or the name of code that no import leads to."""
    codes = [value] if name in NAMING_CODE else []
    if name == "env_wrappers":
        codes = [kinds.wrapping(entry)[0] for entry in kinds.wrappers.convert(value)]
    is_lost = any(isinstance(x, str) and _CANNOT_BE_IMPORTED.search(x) for x in codes)
    return is_lost or holds_code(value) or HIDDEN in repr(value)


def _is_same(name: str, saved: Any, in_file: Any) -> bool:
    by_names = name == "env_wrappers" and HIDDEN in repr(saved) and not holds_code(saved)
    record = record_environment if by_names else record_keys
    now = kinds.wrappers.convert(in_file) if by_names else in_file
    return not differs(record({name: saved}), record({name: now}))


def _from_main(name: str, value: Any) -> Any:
    """A class from a notebook or a script is there to be used, and only by that same program."""
    if name == "env_wrappers" and not holds_code(value):
        pairs = map(kinds.wrapping, kinds.wrappers.convert(value))
        return [(_class_in_main(wrapper, gymnasium.Wrapper), x) for wrapper, x in pairs]
    return _class_in_main(value, gymnasium.Env) if name == "environment" else value


def _class_in_main(name: Any, base: type) -> Any:
    module, _, attribute = str(name).partition(":")
    found = getattr(sys.modules[module], attribute, None) if module == "__main__" else None
    return found if isinstance(found, type) and issubclass(found, base) else name


def _asking_for(missing: Keys, folder: Path) -> str:
    flags = " ".join(flag_of(name) + _example(name, value) for name, value in missing.items())
    if secret := [name for name, value in missing.items() if HIDDEN in repr(value)]:
        return (
            f"{' and '.join(secret)} holds a secret, which is never saved in {folder}. Give it "
            f"again, with {flags}, or in Python with cfg={{{secret[0]!r}: ...}}."
        )
    return (
        f"{' and '.join(missing)} is Python code, which existed only in the Python that trained it "
        f"and not in {folder}. Give the config again: --cfg FILE.py, or cfg in Python. Or name it "
        f"yourself, with {flags}."
    )


def _example(name: str, value: Any) -> str:
    if name == "environment":
        is_registered = str(value).endswith(" object") and ":" not in value
        return value.removesuffix(" object") if is_registered else "ID|module:callable"
    return "module:callable" if name in (*NAMING_CODE, "env_wrappers") else "VALUE"
