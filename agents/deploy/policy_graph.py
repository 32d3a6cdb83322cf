"""What policy.h5 computes, as a TensorFlow function with constant moments, for converters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from agents.acting.actions import ActionLayout
from agents.envs.normalizer import Scaling
from agents.envs.observations import Leaf, ObservationLayout
from agents.envs.spaces import choices
from agents.models.networks import forward


@dataclass(frozen=True)
class Graph:
    """A function from named tensors to one, and the layer that holds its weights."""

    function: Callable[..., tf.Tensor]
    inputs: list[tf.TensorSpec]
    layer: keras.Layer

    @property
    def output_name(self) -> str:
        name = "output"
        while any(spec.name == name for spec in self.inputs):
            name += "_"
        return name

    def named(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        return {self.output_name: self.function(*inputs)}


def policy_graph(
    actor: keras.Model,
    observations: ObservationLayout,
    actions: ActionLayout,
    scaling: Scaling,
    precision: np.dtype[Any],
) -> Graph:
    """Raw observations ↦ actions. Readings come in, and are normalised, in `precision`."""

    def policy(*inputs: tf.Tensor) -> tf.Tensor:
        given = {leaf.name: x for leaf, x in zip(observations.leaves, inputs, strict=True)}
        raw = [leaf.image_in_graph(given[leaf.name]) for leaf in observations.images]
        if observations.readings:
            flat = [_flat(given[leaf.name], leaf) for leaf in observations.readings]
            raw.insert(0, tf.reshape(tf.concat(flat, 1), (-1, *observations.readings_shape)))
        parts = [_scaled(x, *part) for x, part in zip(raw, scaling.parts, strict=True)]
        scores = tf.cast(forward(actor, parts), tf.float32)
        return _applied(actions.outputs_in_graph(scores), actions)

    specs = [
        tf.TensorSpec(
            (None, *leaf.space.shape), tf.float32 if leaf.is_image else precision.name, leaf.name
        )
        for leaf in observations.leaves
    ]
    return Graph(policy, specs, actor)


def _flat(x: tf.Tensor, leaf: Leaf) -> tf.Tensor:
    x = tf.reshape(x, (-1, math.prod(leaf.space.shape)))
    if not leaf.is_choice:
        return x
    index = tf.cast(x, tf.int32)
    one_hot = [
        tf.equal(index[:, column : column + 1], np.arange(first, first + count, dtype=np.int32))
        for column, (first, count) in enumerate(zip(*choices(leaf.space), strict=True))
    ]
    return tf.concat([tf.cast(options, x.dtype) for options in one_hot], 1)


def _scaled(x: tf.Tensor, center: np.ndarray, scale: np.ndarray, limit: np.ndarray) -> tf.Tensor:
    dtype = x.dtype.as_numpy_dtype
    x = tf.cast(x - center.astype(dtype), tf.float32) * scale.astype(np.float32)
    return tf.clip_by_value(x, -float(limit), float(limit)) if np.isfinite(limit) else x


def _applied(outputs: tf.Tensor, layout: ActionLayout) -> tf.Tensor:
    if not len(layout.continuous_columns):
        return outputs
    scale, shift, low, high = layout.output_bounds().astype(np.float32)
    x = tf.minimum(tf.maximum(outputs * scale + shift, low), high)
    return tf.reshape(x, (-1, *layout.space.shape)) if isinstance(layout.space, spaces.Box) else x
