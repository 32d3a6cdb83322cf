"""Changing an actor's first layer, so that new observation statistics leave its outputs alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agents.models.numpy_network import Recipe


def first_layer(recipe: Recipe, shapes: Sequence[tuple[int, ...]]) -> list[int]:
    """The numbers of a kernel and a bias, if one Dense layer alone reads the flat features."""
    source, shape = 0, shapes[0]
    for index, step in enumerate(recipe):
        if source not in step["inputs"]:
            continue
        if sum(source in other["inputs"] for other in recipe) > 1:
            break
        if step["op"] != "reshape":
            is_plain = step["op"] == "dense" and len(shape) == 1 and len(step["weights"]) == 2
            return step["weights"] if is_plain else []
        source, shape = len(shapes) + index, step["options"]["shape"]
    return []


def absorb(kernel: Any, bias: Any, before: np.ndarray, after: np.ndarray) -> None:
    """Make the layer give for the inputs `after` what it gave for `before`. Each is `[B, R]`.

    Each feature is fitted by a line, which is exact unless some of its values were clipped.
    """
    old_mean, new_mean = before.mean(axis=0, dtype=float), after.mean(axis=0, dtype=float)
    old, new = before - old_mean, after - new_mean
    spread = np.einsum("br,br->r", new, new)
    slope = np.ones_like(spread)
    np.divide(np.einsum("br,br->r", old, new), spread, out=slope, where=spread > 1e-6 * len(new))
    weights = kernel.numpy()
    bias.assign(bias.numpy() + (old_mean - slope * new_mean) @ weights)
    kernel.assign(slope[:, None] * weights)
