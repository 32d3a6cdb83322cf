"""Undoing what one run left in a process, so that the next gives the bits that it gives alone."""

import os
import sys
import threading
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import gymnasium
import psutil

from agents.jobs.user_code import is_installed

# Their environments keep nothing from one object to the next.
_STATELESS = ("agents", "gymnasium", "ale_py")


class FreshStart:
    """The process as it is now."""

    def __init__(self) -> None:
        self._modules = set(sys.modules)
        self._variables, self._directory = dict(os.environ), Path.cwd()
        self._most_bytes = 0

    def restore(self) -> bool:
        """The user's own modules will be imported anew. False if only a new process will do."""
        import keras

        own = {name: file for name in sys.modules.keys() - self._modules if (file := _own(name))}
        # Each new shape is one more compiled program, which is never freed.
        size = psutil.Process().memory_info().rss
        self._most_bytes = self._most_bytes or 2 * size
        if (
            size > self._most_bytes
            or any(file.endswith(tuple(EXTENSION_SUFFIXES)) for file in own.values())
            or any(map(_may_keep_state, _environment_classes()))
            or sum(not thread.daemon for thread in threading.enumerate()) > 1
        ):
            return False
        for name in own:
            del sys.modules[name]
            package, _, inner = name.rpartition(".")  # a folder without __init__.py stays
            getattr(sys.modules.get(package), "__dict__", {}).pop(inner, None)
        for name, spec in list(gymnasium.registry.items()):
            # A name is looked up each time, but a class or a function would be the old one.
            home = getattr(spec.entry_point, "__module__", None)
            if callable(spec.entry_point) and (home == "__main__" or home not in sys.modules):
                del gymnasium.registry[name]
        os.environ.clear()
        os.environ.update(self._variables)
        os.chdir(self._directory)
        keras.backend.clear_session()
        return True


def _own(name: str) -> str | None:
    """The module's file, if it is the user's."""
    file = getattr(sys.modules[name], "__dict__", {}).get("__file__")  # wakes no lazy module
    is_ours = name.partition(".")[0] == "agents"
    return file if isinstance(file, str) and not (is_ours or is_installed(Path(file))) else None


def _may_keep_state(kind: type) -> bool:
    """An installed package cannot be imported anew."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    is_known = kind.__module__.partition(".")[0] in _STATELESS
    return bool(file) and not is_known and is_installed(Path(str(file)))


def _environment_classes() -> Iterator[type]:
    waiting: list[type] = [gymnasium.Env, gymnasium.vector.VectorEnv]
    while waiting:
        yield (kind := waiting.pop())
        waiting += type.__subclasses__(kind)
