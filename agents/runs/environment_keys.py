"""The keys that describe an environment, and what a model folder holds of a config."""

from collections.abc import Mapping
from typing import Any

from agents.config import environment as kinds
from agents.config.base import AgentConfig
from agents.config.keys import Kind, Rule, Scope
from agents.config.sets import choose_from_key
from agents.config.stored import as_text, record, record_exactly, record_value
from agents.envs.wrapping import is_transparent, wrapper_name

# Not every agent has a mask, but any environment may.
RULES = AgentConfig.rules() | {"action_mask": Rule(kinds.mask_source, "")}
RULES |= {"choose_from": choose_from_key().metadata["rule"]}


def keys_of(*wanted: Kind) -> list[str]:
    return [name for name, rule in RULES.items() if rule.kind in wanted]


NAMING_CODE = keys_of(kinds.environment, kinds.mask_source)
OF_ENVIRONMENTS = [*NAMING_CODE, *keys_of(kinds.arguments, kinds.wrappers, kinds.aggregates)]
OF_ENVIRONMENTS += ["players", "opponents"]


def record_environment(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the keys set, as JSON. An environment or a wrapper stands by its name."""
    wrappers = map(kinds.wrapping, keys.get("env_wrappers") or ())
    names = {name: x for name in NAMING_CODE if (x := keys.get(name)) is not None}
    dicts = keys_of(kinds.arguments, kinds.schedules, kinds.aggregates)
    recorded = {
        **{k: x if isinstance(x, bool) else as_text(record_value(x)) for k, x in names.items()},
        **{name: record_exactly(keys.get(name)) for name in dicts},
        "env_wrappers": [[wrapper_name(x), record_exactly(kwargs)] for x, kwargs in wrappers],
        "players": list(keys.get("players") or ()),
        "opponents": _by_name(keys.get("opponents", "random")),
    }
    return {name: value for name, value in recorded.items() if value}


def _by_name(opponents: Any) -> Any:
    if isinstance(opponents, Mapping):
        return {seat: _by_name(x) or "random" for seat, x in opponents.items()}
    return None if opponents == "random" else as_text(record_value(opponents))


def outer_wrappers(keys: Mapping[str, Any]) -> list[str]:
    """The wrappers that may change observations or actions, and so must go with the policy."""
    wrappers = map(kinds.wrapping, keys.get("env_wrappers") or ())
    return [wrapper_name(wrapper) for wrapper, _ in wrappers if not is_transparent(wrapper)]


def kept_in_models(recorded: Mapping[str, Any], rules: Mapping[str, Rule]) -> dict[str, Any]:
    left_out = {name for name, rule in rules.items() if rule.scope in (Scope.START, Scope.LOCAL)}
    if recorded.get("log_dir", "") is None:  # an agent that wrote nothing loads as one
        left_out.remove("log_dir")
    return {name: value for name, value in recorded.items() if name not in left_out}


class ConfigInModels:
    """The fields of a `Description` that follow from the config, worked out once for each."""

    _config: AgentConfig | None = None

    def __call__(self, config: AgentConfig) -> dict[str, Any]:
        if config is not self._config:
            self._config, keys = config, vars(config) | {"env_schedules": None}
            self._fields = {
                "config": kept_in_models(record(config), config.rules()),
                "env_keys": record_environment(keys),
                "needs_wrappers": outer_wrappers(keys),
            }
        return self._fields
