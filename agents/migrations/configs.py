"""The configs in config.json, seeds.json and model.json, as earlier formats wrote them."""

import json
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from agents.config.sources import file_of
from agents.config.stored import record_keys, restore_keys, run_length, without
from agents.migrations.defaults import earlier_defaults
from agents.spaces.nested import from_description
from agents.spaces.observations import ObservationLayout
from agents.system.storage import read_state

# What runs did before these keys came. A comparison needs them, and a resume has the defaults.
BEFORE_THEY_CAME = {"env_kwargs": {}, "env_wrappers": [], "env_schedules": {}, "frame_stack": 1}
BEFORE_THEY_CAME |= {"action_mask": False, "memory_size": 64, "sequence_length": 32, "n_step": 1}
BEFORE_THEY_CAME |= {"critic_layer_norm": False, "hindsight": False, "center_entropy": False}
BEFORE_THEY_CAME |= {"step_bonus": 0.0, "critic_only": [], "action_change_penalty": 0.0}
BEFORE_THEY_CAME |= {"sets": {}, "opponents": "random"}

_ADAM = ("adam_actor_alpha", "adam_actor_epsilon", "clip_policy_gradient_norm")
_NEVER_READ = {
    "trpo": _ADAM,
    "cpo": _ADAM,
    "dqn": (*_ADAM, "actor_regloss_factor"),
    "lbpo": (*_ADAM, "actor_regloss_factor", "num_stab_advnorm"),
}


def migrated_run(document: dict[str, Any], checkpoints: list[Path]) -> dict[str, Any]:
    """config.json."""
    if document["format_version"] < 4:
        document = _run_of_format_4(document, checkpoints)
    return _completed(document, document)


def _run_of_format_4(document: dict[str, Any], checkpoints: list[Path]) -> dict[str, Any]:
    algorithm, source = document.get("algorithm"), document.get("source")
    keys = {name: x for name, x in document.items() if name != "source"}
    if checkpoints and (planned := _planned_steps(checkpoints[-1])):
        keys["planned_steps"] = planned
    if algorithm == "sac":
        keys.setdefault("center_entropy", keys.get("demonstrations") is not None)
    if keys.get("safe_start") and keys.get("model_load_path_prefix"):
        keys["safe_start"] = None
    keys = spanning(_keys(keys, algorithm), of_preset=_of_preset(source))
    # These may be digests of secrets, and a resume would write them again.
    return keys | {"source": without("fingerprint", _source(source, algorithm))}


def migrated_group(document: dict[str, Any]) -> dict[str, Any]:
    """seeds.json."""
    if document["format_version"] >= 4:
        return document
    algorithm = document["algorithm"]
    overrides = _keys(document["overrides"], algorithm)
    return document | {"source": _source(document["source"], algorithm), "overrides": overrides}


def migrated_model(document: dict[str, Any]) -> dict[str, Any]:
    """The entries `config` and `env_keys` of model.json."""
    if document["format_version"] < 4:
        algorithm = document.get("algorithm")
        config, env_keys = (_keys(document.get(x, {}), algorithm) for x in ("config", "env_keys"))
        document = document | {"config": spanning(config), "env_keys": env_keys}
    keys = document.get("config")
    return document | {"config": _completed(keys, document)} if keys else document


def run_keys_of_format_1(observation_space: Any) -> dict[str, Any]:
    """Keys that did not exist, with the values that do what was done then."""
    space = observation_space and from_description(observation_space)
    has_stack = not observation_space or ObservationLayout(space, True).joins_frames
    return {"reseed_interval": 1, "join_frames": False if has_stack else None}


def model_keys_of_format_1(folder: Path, algorithm: str, has_replay: bool) -> dict[str, Any]:
    """Such a model has no config, and today's defaults are not those that it had."""
    keys = {**earlier_defaults(algorithm), "join_frames": False}
    if not has_replay:
        return keys
    file = folder / "env.npz"
    statistics = read_state(file, "Copy the whole model folder again.") if file.exists() else {}
    return keys | {
        "normalize_observations": bool(statistics.get("norm_obs")),
        "normalize_rewards": bool(statistics.get("returns", {}).get("count")),
    }


def spanning(
    keys: Mapping[str, Any], total: int | None = None, of_preset: Any = ()
) -> dict[str, Any]:
    """Recorded keys, in which a line that reached 0 at the run's end follows the run's length.

    So do those in `of_preset` wherever they end, as the presets' now do.
    """
    total = total or run_length(keys)
    spanned = dict(keys)
    for name, line in keys.items():
        is_line = isinstance(line, dict) and line.get("schedule") == "LinearSchedule"
        if not is_line or "steps" not in line or name == "imitation_factor":  # its end is meant
            continue
        rest = {field: x for field, x in line.items() if field != "steps"}
        is_whole = abs(line["steps"] - total) <= keys.get("rollout", 0)
        if name == "exploration_rate" and name in of_preset and line["steps"] == total // 5:
            spanned[name] = rest | {"fraction": 0.2}
        elif is_whole and (line["final"] == 0 or name in of_preset):
            spanned[name] = rest
    return spanned


def _completed(keys: dict[str, Any], document: Mapping[str, Any]) -> dict[str, Any]:
    """A key that did not exist yet must not get today's default."""
    if document["format_version"] >= 5:
        return keys
    return {**earlier_defaults(document.get("algorithm")), **keys}


def _keys(recorded: Mapping[str, Any], algorithm: Any) -> dict[str, Any]:
    keys = {k: x for k, x in recorded.items() if k not in _NEVER_READ.get(algorithm, ())}
    if keys.get("reseed_interval") == 16:  # the default then
        keys["reseed_interval"] = None
    return record_keys(restore_keys(keys))  # which leaves out secrets


def _of_preset(source: Any) -> Any:
    return source["keys"] if source and file_of(source["name"]) is None else ()


def _source(source: Any, algorithm: Any) -> Any:
    """The user's own file still says what it said. A preset says it in today's way."""
    if not source:
        return source
    keys = _keys(source["keys"], algorithm)
    return source | {"keys": spanning(keys, of_preset=keys) if _of_preset(source) else keys}


def _planned_steps(checkpoint: Path) -> int | None:
    # A damaged checkpoint is reported by the resume that needs it.
    faults = (OSError, EOFError, ValueError, KeyError, MemoryError, zipfile.BadZipFile)
    with suppress(*faults), zipfile.ZipFile(checkpoint) as arrays:
        if arrays.getinfo(name := "progress/notes.npy").file_size < 1e7:
            notes = np.lib.format.read_array(arrays.open(name))
            return int(json.loads(str(notes))["planned_steps"])
    return None
