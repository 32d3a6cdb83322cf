"""Importing TensorFlow quickly, and without its start-up chatter."""

import gc
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from agents.errors import UsageError
from agents.system.lazy import postponed

# TensorFlow's C++ log lines at start-up: absent GPUs, plugins and CPU features.
_CHATTER = re.compile(
    rb"WARNING: All log messages|[IWE]\d{4} \d\d:|\d{4}-\d\d-\d\d [\d:.]+: [IWE] "
    rb"|To enable the following|=== Source Location|\S+\.cc:\d+\s*$|\s*$"
)

# Keras imports these for audio and for plots, which takes a fifth of its and TensorFlow's time.
_SELDOM_USED = ("scipy.signal", "scipy.ndimage", "matplotlib.pyplot", "matplotlib.patches")


def import_tensorflow() -> None:
    """Set TF_CPP_MIN_LOG_LEVEL=0 to see everything, such as why a GPU is not found."""
    if "keras" not in sys.modules:  # it would fail to import a backend that is not installed
        _check_backend(os.environ.setdefault("KERAS_BACKEND", "tensorflow") or "tensorflow")
    if "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
        with without_chatter(), without_collection(), postponed(*_SELDOM_USED):
            import keras
            import tensorflow  # noqa: F401
    import keras

    _check_backend(keras.backend.backend())


def set_tensorflow_defaults() -> None:
    """At import, since TensorFlow reads them at its first tensor, which a config file may make."""
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or it takes a GPU's whole memory
    if platform.machine() in ("x86_64", "AMD64"):
        # On by itself only on recent Intel processors. It doubles the speed of convolutions.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def _check_backend(name: str) -> None:
    if name != "tensorflow":
        raise UsageError(f"Keras is set to the {name} backend. Set KERAS_BACKEND=tensorflow.")


@contextmanager
def without_collection() -> Iterator[None]:
    """Pause the garbage collector, which takes a fifth of a large import and frees nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def without_chatter(everything: bool = False) -> Iterator[None]:
    """Hold back the process's standard error, and pass on whatever is not chatter."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0":
        yield
        return
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as terminal:
        sys.stderr.flush()
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(terminal.fileno(), 2)
            held.seek(0)
            terminal.writelines(line for line in held if not (everything or _CHATTER.match(line)))
