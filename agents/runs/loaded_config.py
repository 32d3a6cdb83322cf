"""The config as a model folder holds it, and as `Agent.load` reads it back."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agents.config.base import AgentConfig, canonical, folded
from agents.config.environment import is_object
from agents.config.stored import holds_code, record, restore_value
from agents.deploy.description import read_description
from agents.errors import UsageError
from agents.runs.environment_keys import NAME_KEYS, outer_wrappers, record_environment
from agents.runs.resuming import from_source
from agents.runs.run_folder import ABOUT_THE_RUN, CONFIG_FILE, read_config
from agents.runs.saved_environment import rebuilt_keys
from agents.runs.trust import check_trusted

# These belong to one run or one machine, and the model's own weights replace the rest.
_NOT_KEPT = {"log_dir", "device", "render", "video_interval", "allow_new_action_bounds"}
_NOT_KEPT |= {"model_load_path_prefix", "safe_start", "log_std_init", "multiplier_init"}
_NOT_KEPT |= {"entropy_factor_init", "demonstrations", "trackers"}
_CHOOSE = {*NAME_KEYS, "env_kwargs", "eval_env_kwargs", "env_wrappers"}


class ConfigInModels:
    """The fields of a `Description` that follow from the config, worked out once for each."""

    _config: AgentConfig | None = None

    def __call__(self, config: AgentConfig) -> dict[str, Any]:
        if config is not self._config:
            self._config, keys = config, vars(config) | {"env_schedules": None}
            self._fields = {
                "config": _kept(record(config)),
                "env_keys": record_environment(keys),
                "needs_wrappers": outer_wrappers(keys),
            }
        return self._fields


def _kept(recorded: Mapping[str, Any]) -> dict[str, Any]:
    """Of a recorded config, what a model folder holds."""
    is_silent = recorded.get("log_dir", "") is None
    return {k: x for k, x in recorded.items() if k not in _NOT_KEPT} | (
        {"log_dir": None} if is_silent else {}
    )


def loaded_config(folder: Path, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Plain values as recorded, code by its name or from the run's config file, and `changes`."""
    description, changes, run = (
        read_description(folder),
        canonical(changes),
        folder.absolute().parent.parent,
    )
    in_run = (
        read_config(run) if folder.parent.name == "models" and (run / CONFIG_FILE).exists() else {}
    )
    recorded = description.config or {k: x for k, x in in_run.items() if k not in ABOUT_THE_RUN}
    recorded = {k: x for k, x in _kept(folded(recorded)).items() if k not in changes}
    # What chooses the environment's code comes from `env_keys` alone, which are checked below.
    cfg = {k: restore_value(x) for k, x in recorded.items() if not (holds_code(x) or k in _CHOOSE)}
    # The user has not asked for these, and they may not suit what the user has changed.
    is_single = is_object(changes.get("environment"))
    is_built = {"env_kwargs"} if is_single else set()
    for name in ("num_envs", "workers", "eval_interval"):
        if is_single or (name, cfg.get(name)) == ("num_envs", 1):
            cfg.pop(name, None)
    if cfg.get("total_steps") == 0:  # a clone
        del cfg["total_steps"]
    if "join_frames" not in recorded:  # a model of format 1
        cfg["join_frames"] = description.observations.joins_frames
    needed = [name for name, value in recorded.items() if holds_code(value)]
    in_source = (
        from_source(run, in_run.get("source"), description.algorithm, required=False)
        if needed
        else {}
    )
    own = {name: in_source[name] for name in needed if name in in_source} | changes
    env_keys = {k: x for k, x in description.env_keys.items() if k in _CHOOSE - is_built}
    keys = rebuilt_keys(folder, env_keys, own)
    check_trusted({"env_schedules": cfg.get("env_schedules")}, folder)
    if missing := [name for name in needed if name not in {*keys, *own, *is_built}]:
        raise UsageError(
            f"The model's {' and '.join(missing)} is Python code, which {folder} does not hold. "
            "Give it again, as in load(folder, cfg). To act alone, load_policy needs no config."
        )
    return cfg | keys | own | {"model_load_path_prefix": str(folder)}
