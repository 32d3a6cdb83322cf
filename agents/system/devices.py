"""Choosing the device to train on."""

import contextlib
import logging
import os
import shutil

import tensorflow as tf

from agents.errors import UsageError
from agents.system.startup import without_chatter

log = logging.getLogger("agents")

_INSTALL = 'A GPU needs the gpu extra: pip install ".[gpu]"'


def select_device(name: str) -> str:
    """TensorFlow's name for 'auto', 'cpu', 'gpu' or a numbered device such as 'gpu:1'."""
    with without_chatter():
        for gpu in tf.config.list_physical_devices("GPU"):
            # Refused once the GPUs are in use, or if the user has divided them.
            with contextlib.suppress(RuntimeError, ValueError):
                tf.config.experimental.set_memory_growth(gpu, True)
        present = [
            device.name.removeprefix("/device:").lower()
            for device in tf.config.list_logical_devices()
        ]
    if name == "auto":
        name = "gpu" if "gpu:0" in present else "cpu"
        if name == "cpu" and _has_unused_card():
            log.warning(
                "This machine has an NVIDIA driver, but TensorFlow cannot use a GPU, so training "
                f"runs on the CPU. device='cpu' says that this is meant. {_INSTALL}"
            )
    numbered = name if ":" in name else f"{name}:0"
    if numbered not in present:
        raise UsageError(
            f"The device {name!r} is not present. TensorFlow finds: {', '.join(present)}. "
            f"Use one of those or 'auto'. {_INSTALL}"
        )
    return f"/{numbered.upper()}"


def _has_unused_card() -> bool:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not is_hidden and shutil.which("nvidia-smi") is not None
