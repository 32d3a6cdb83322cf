"""Programs of several XLA programs, which run side by side where they share no weight that changes.

XLA keeps a small network's update on one core. As two stages, PPO's actor and critic take about
60% of the time of one loop over both.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tensorflow as tf

_is_staging = ContextVar("is_staging", default=False)


@contextmanager
def staging(is_on: bool) -> Iterator[None]:
    """Around the trace of a graph that XLA does not compile as a whole."""
    token = _is_staging.set(is_on)
    try:
        yield
    finally:
        _is_staging.reset(token)


def stage(function: Callable[[], Any]) -> Any:
    """`function()`, which a staged program compiles by itself. Anywhere else it is a plain call."""
    return as_stage(function)() if _is_staging.get() else function()


def as_stage(function: Callable[..., Any]) -> Callable[..., Any]:
    """A stage that is traced and compiled once, for all the programs that call it."""
    return tf.function(staging(False)(lambda *x: function(*x)), jit_compile=True, autograph=False)
