"""The keys that describe an environment, as a model folder holds them."""

from collections.abc import Mapping
from typing import Any

from agents.config.environment import wrapping
from agents.config.stored import as_text, record_exactly, record_value
from agents.envs.wrapping import is_transparent, wrapper_name

ARGUMENT_KEYS = ("env_kwargs", "eval_env_kwargs", "env_schedules")
NAME_KEYS = ("environment", "eval_environment", "action_mask")


def record_environment(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the keys set, as JSON. An environment or a wrapper stands by its name."""
    wrappers = map(wrapping, keys.get("env_wrappers") or ())
    names = {name: keys.get(name) for name in NAME_KEYS}
    recorded = {
        **{
            name: x is True or as_text(record_value(x))
            for name, x in names.items()
            if x is not None and x is not False
        },
        **{name: record_exactly(keys.get(name)) for name in (*ARGUMENT_KEYS, "info_aggregates")},
        "env_wrappers": [[wrapper_name(x), record_exactly(kwargs)] for x, kwargs in wrappers],
    }
    return {name: value for name, value in recorded.items() if value}


def outer_wrappers(keys: Mapping[str, Any]) -> list[str]:
    """The wrappers that may change observations or actions, and so must go with the policy."""
    wrappers = map(wrapping, keys.get("env_wrappers") or ())
    return [wrapper_name(wrapper) for wrapper, _ in wrappers if not is_transparent(wrapper)]
