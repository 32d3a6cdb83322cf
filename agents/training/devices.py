"""Choosing the device to train on."""

import contextlib

import tensorflow as tf

from agents.errors import UsageError
from agents.startup import without_chatter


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
    numbered = name if ":" in name else f"{name}:0"
    if numbered not in present:
        raise UsageError(
            f"The device {name!r} is not present. TensorFlow finds: {', '.join(present)}. "
            "Use one of those or 'auto'. A GPU needs: pip install \"tensorflow[and-cuda]\""
        )
    return f"/{numbered.upper()}"
