"""Slicing that an h5 file can hold without code."""

from typing import Any

from agents.system.lazy import layers


def columns(x: Any, start: int, stop: int) -> Any:
    """x[:, start:stop] in built-in layers."""
    if (start, stop) == (0, x.shape[1]):
        return x
    column = layers.Reshape((x.shape[1], 1))(x)
    return layers.Reshape((stop - start,))(layers.Cropping1D((start, x.shape[1] - stop))(column))
