"""The entry points of `agents-compare` and `agents-sweep`."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

_PACKAGE = "keras_agents_utils"


def compare() -> int:
    return _tool("compare").main()


def sweep() -> int:
    return _tool("sweep").main()


def _tool(name: str) -> ModuleType:
    """Found by path and under another name, because users have a `utils` of their own."""
    package = sys.modules.setdefault(_PACKAGE, ModuleType(_PACKAGE))
    package.__path__ = [str(Path(__file__).resolve().parents[1] / "utils")]
    return import_module(f"{_PACKAGE}.{name}")
