"""A model.json of an earlier format, as the present one."""

import re
from typing import Any

import numpy as np

from agents.spaces.masks import key_of

# Entries that came after format 1, as models were before them.
_AS_BEFORE: dict[str, Any] = {
    **{"env_keys": {}, "needs_wrappers": [], "training_score": [], "config": {}, "extras": {}},
    **{"frame_stack": 1, "join_frames": False, "heads": [], "longest_episode": 0},
    **{"memory_width": 0, "noise_memory": 0.0},
}


def migrated_policy(saved: dict[str, Any], log_std: np.ndarray) -> dict[str, Any]:
    """For formats before 4, in which logstd.npy told how the policy explores."""
    saved, carries = _AS_BEFORE | saved, []
    mask, limit = saved["env_keys"].get("action_mask", False), saved["config"].get("cost_limit")
    if width := saved["memory_width"]:
        carries.append({"kind": "Memory", "size": width})
    if (kept := saved["noise_memory"]) and saved["heads"] == ["Greedy"]:
        carries.append({"kind": "RepeatedChoice", "steps": round(-20 / np.log10(kept))})
    elif kept:
        carries.append({"kind": "CorrelatedNoise", "kept": kept})
    if saved["algorithm"] == "ppo_lagrangian" and saved["format_version"] < 3:
        saved["extras"] = {"cost_unit": 1.0} | saved["extras"]  # the environment's own
    is_named = isinstance(limit, dict) and not {"schedule", "code"} & limit.keys()
    return saved | {
        "has_mask": bool(mask),
        "mask_key": key_of(mask),
        "cost_names": sorted(limit) if is_named else [],
        "carries": carries,
        "exploration": np.exp(log_std).tolist(),
    }


def has_faulty_recipe(architecture: str) -> bool:
    """A recipe of format 1 may ignore these settings."""
    return bool(
        re.search(r'"dilation_rate": (?!\[1(, 1)?\])|"data_format": "channels_first"', architecture)
    )


def without_epsilon(variables: dict[str, Any]) -> dict[str, Any]:
    """In weights files before format 4, DQN's last variable held log ε. Now it is empty."""
    return variables | {max(variables): np.zeros(0, np.float32)}
