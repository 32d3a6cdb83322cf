"""Which environments are open in this process, so that no two players share one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from agents.errors import UsageError

ONE_COPY = (
    "If it allows one copy at a time, close() earlier agents, and set num_envs=1, "
    "eval_interval=None and video_interval=None."
)
_OPEN: dict[int, str] = {}  # the name of each, by the `id` of the innermost environment
# The runs that keep environments open between calls of `learn`. Each has `names` and `release()`.
IDLE: WeakSet[Any] = WeakSet()


@contextmanager
def claimed(env: Any, name: str) -> Iterator[None]:
    """Have the environment to oneself. An agent that holds it and is not learning gives it up."""
    key = id(env.unwrapped)
    for run in [run for run in IDLE if _OPEN.get(key) in run.names]:
        run.release()
    if key in _OPEN:
        raise UsageError(
            f"{name} gives the same object on every call. It must make a new environment each "
            f"time. {ONE_COPY}"
        )
    _OPEN[key] = name
    try:
        yield
    finally:
        del _OPEN[key]


def is_open(name: str) -> bool:
    return name in _OPEN.values()


def is_in_use(env: Any) -> bool:
    return id(env.unwrapped) in _OPEN
