"""The values of the keys that describe a game's seats."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agents.config.environment import names_code
from agents.config.keys import Kind


def _is_opponent(value: Any) -> bool:
    return (isinstance(value, str | os.PathLike) and bool(str(value))) or callable(value)


def _anchored(value: Any) -> Any:
    """So that a run finds a saved opponent from any working directory."""
    if isinstance(value, Mapping):
        return {str(seat): _anchored(x) for seat, x in value.items()}
    if callable(value) or value == "random" or names_code(value):
        return value
    return str(Path(value).expanduser().absolute())


def _seats(value: Any) -> list[str]:
    listed = value.split(",") if isinstance(value, str) else value
    return sorted({str(seat).strip() for seat in listed} - {""})


players = Kind(
    "a list of seats",
    lambda x: isinstance(x, str | tuple | list | set) and bool(_seats(x)),
    lambda x: tuple(_seats(x)),
)
opponents = Kind(
    "'random', a controller or its 'module:callable', a run or model folder, or a dict of those "
    "by seat",
    lambda x: all(map(_is_opponent, x.values() if isinstance(x, Mapping) else [x])),
    _anchored,
)
