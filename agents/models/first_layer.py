"""Changing an actor's first layer, so that new observation statistics leave its outputs alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from agents.models.h5_writer import stored_variables
from agents.models.numpy_network import Recipe
from agents.spaces.normalizer import Normalizer
from agents.spaces.observations import Parts


def merge_absorbed(normalizer: Normalizer, raw: Parts, actor: Any, recipe: Recipe | None) -> bool:
    """Merge observations `[B]` into the statistics if the actor can undo that, and say if so."""
    if not (layer := absorbing_layer(normalizer, actor, recipe)):
        return False
    before = normalizer.actor_scaling(raw)
    normalizer.update_observations(raw)
    after = normalizer.actor_scaling(raw)
    absorb(*layer, *(x[0].reshape(len(x[0]), -1) for x in (before, after)))
    return True


def absorbing_layer(normalizer: Normalizer, actor: Any, recipe: Recipe | None) -> list[Any]:
    """The kernel and the bias that can undo a change of the statistics, if any is to come."""
    if not normalizer.tracks_features or normalizer.is_held or normalizer.items:
        return []
    variables = stored_variables(actor)
    layer = [
        variables[index] for index in first_layer(recipe or [], normalizer.layout.shown.shapes)
    ]
    return layer if all(variable.trainable for variable in layer) else []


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


def absorb_in_graph(kernel: Any, bias: Any, before: tf.Tensor, after: tf.Tensor) -> tuple[()]:
    """The same, for inputs `[T, N, ...]`."""
    old, new = (tf.reshape(tf.cast(x, tf.float64), (-1, kernel.shape[0])) for x in (before, after))
    old_mean, (new_mean, spread) = tf.reduce_mean(old, 0), tf.nn.moments(new, [0])
    shared = tf.reduce_mean((old - old_mean) * (new - new_mean), 0)
    slope = tf.where(spread > 1e-6, shared / spread, tf.ones_like(spread))
    weights = tf.cast(kernel, tf.float64)
    bias.assign_add(tf.cast(((old_mean - slope * new_mean)[None] @ weights)[0], tf.float32))
    kernel.assign(tf.cast(slope[:, None] * weights, tf.float32))
    return ()
