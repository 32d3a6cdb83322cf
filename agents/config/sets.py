"""The values of the keys that describe sets."""

from collections.abc import Mapping
from typing import Any

from agents.config.keys import Kind, Scope, key, whole

_count = whole(1, 100_000)

markers = Kind(
    "a dict {key of the items: key of their marker, or None}",
    lambda x: (
        isinstance(x, Mapping)
        and all(isinstance(k, str) and isinstance(of, str | None) for k, of in x.items())
    ),
    dict,
)
most_items = Kind(
    "a whole number from 1 to 100,000, or a dict of those by key",
    lambda x: all(map(_count.accepts, x.values() if isinstance(x, Mapping) else [x])),
    lambda x: {k: int(n) for k, n in x.items()} if isinstance(x, Mapping) else int(x),
)


def choose_from_key() -> Any:
    name = Kind("the key of a set", lambda x: isinstance(x, str), is_text=True)
    return key(None, name, "The set whose item i a Discrete action i picks.", Scope.MODEL)
