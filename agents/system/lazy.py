"""Modules that are imported at their first use, since acting in NumPy must not need them."""

from importlib import import_module
from typing import Any


class LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)


tf, layers = LazyModule("tensorflow"), LazyModule("keras.layers")
