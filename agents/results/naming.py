"""Which runs have the same config, and the few words that tell configs apart."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from agents.config import AgentConfig, Scope
from agents.config.base import RATES
from agents.config.stored import is_code, without
from agents.migrations.configs import BEFORE_THEY_CAME
from agents.results.runs import Run

_FOR_CLONING = ("demonstration_steps", "demonstration_share", "imitation_factor")
_UNSET = "unset"  # a key that came with a later release


def named_groups(
    runs: Iterable[Run], ignore: Collection[str]
) -> Iterator[tuple[str, str, list[Run]]]:
    """The environment, the label and the runs of each config.

    A label has the algorithm, and the keys that differ between its configs in that environment.
    Two algorithms differ in most keys, and listing those would say nothing.
    """
    # `device` stays, since people compare one's curves by time with another's.
    idle = {k for k, x in AgentConfig.rules().items() if x.scope in (Scope.RUN, Scope.LOCAL)}
    runs, skipped = list(runs), {"seed", "first_step", *ignore, *idle - {"device"}}
    skipped |= {"environment", "earlier_device", *(f"earlier_{name}" for name in skipped)}
    environments = _texts([run.config.get("environment") for run in runs])
    families: dict[tuple[str, str], dict[Any, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run, environment in zip(runs, environments, strict=True):
        given = {k: v for k, v in _keys(run).items() if k not in skipped and v is not None}
        keys = frozenset((k, _identity(v)) for k, v in given.items())
        families[environment, run.algorithm][keys].append(run)
    for (environment, algorithm), family in families.items():
        configs = [_keys(members[0]) for members in family.values()]
        names = sorted({name for config in configs for name in config} - skipped)
        texts = {name: _texts([config.get(name, _UNSET) for config in configs]) for name in names}
        # Where a run has no demonstrations, that says all about the keys of cloning.
        differing = [
            name
            for name in names
            if len(set(texts[name]) - ({_UNSET} if name in _FOR_CLONING else set())) > 1
        ]
        for index, members in enumerate(family.values()):
            words = [f"{name}={texts[name][index]}" for name in differing]
            yield environment, " ".join([algorithm, *words]), members


def _keys(run: Run) -> dict[str, Any]:
    unused: tuple[str, ...] = () if run.config.get("demonstrations") else _FOR_CLONING
    if (rate := run.config.get("learning_rate")) is not None:  # one name is enough for a label
        unused = (*unused, *(name for name in RATES if run.config.get(name) == rate))
    earlier = {f"earlier_{name}": "None" if x is None else x for name, x in run.earlier.items()}
    return earlier | {
        name: x for name, x in (BEFORE_THEY_CAME | run.config).items() if name not in unused
    }


def _identity(value: Any) -> Any:
    """Equal for 1 and 1.0, and for code that has only moved."""
    is_nested = isinstance(value, dict | list)
    return json.dumps(without("code", value), sort_keys=True) if is_nested else value


def _texts(values: list[Any]) -> list[str]:
    """Short texts, unless those would make different values look the same."""
    identities = list(map(_identity, values))
    distinct = dict(zip(identities, values, strict=True))
    texts = {identity: value_text(value, exact=False) for identity, value in distinct.items()}
    if len(set(texts.values())) < len(texts):
        texts = {identity: value_text(value, exact=True) for identity, value in distinct.items()}
    return [texts[identity] for identity in identities]


def value_text(value: Any, exact: bool = False) -> str:
    if is_code(value):
        return value["code"] + f"#{value['fingerprint'].rpartition('.')[2][:6]}" * exact
    if isinstance(value, list):
        return f"({','.join(value_text(item, exact) for item in value)})"
    if isinstance(value, dict) and "schedule" not in value:
        pairs = [(name, value_text(item, exact)) for name, item in value.items()]
        if len(pairs) == 1 and pairs[0][0].startswith("$"):  # the tag of a type
            return pairs[0][1]
        return f"({','.join(map('='.join, pairs))})"
    if isinstance(value, dict):
        fields = [item for name, item in value.items() if name != "schedule"]
        return f"{value.get('schedule', '')}{value_text(fields, exact)}"
    if isinstance(value, float) and not exact:
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return str(value)
