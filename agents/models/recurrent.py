"""Memory: an LSTM or a GRU between the encoder and the heads.

The cell is made of built-in layers, and so runs in NumPy, in h5 and in every export as it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from agents.models.builders import LAST
from agents.models.columns import columns


@dataclass(frozen=True)
class Recurrent:
    """The heads read the cell's output, and the encoder's features beside it."""

    encoder: keras.Model | None
    projection: layers.Dense  # features ↦ their share of the gates
    cell: keras.Model  # (that share, memory) ↦ the next memory, which starts with the output
    size: int
    view: Any = None  # takes the features of `critic_only` out of parts

    @classmethod
    def of(cls, kind: str, size: int, encoder: keras.Model | None) -> "Recurrent":
        gates, cell = (4, _lstm(size)) if kind == "lstm" else (3, _gru(size))
        return cls(encoder, layers.Dense(gates * size, name="to_gates"), cell, size)

    @property
    def width(self) -> int:
        """Of the memory."""
        return int(self.cell.output.shape[1])

    def step(self, parts: Sequence[Any], memory: Any) -> tuple[Any, Any]:
        """In Keras' layers: what the heads read, and the next memory."""
        features = self._features(parts)
        after = self.cell([self.projection(features), memory])
        return layers.Concatenate()([columns(after, 0, self.size), features]), after

    def unroll(
        self, parts: Sequence[tf.Tensor], memory: tf.Tensor, goes_on: tf.Tensor, length: int
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """`step` through pieces of `length` steps, which lie time-major in rows `[length * P]`.

        Each starts from its first row's memory, and so does a row after one that is not `goes_on`.
        """
        features = self._features(parts)
        # One product for all steps. Only the memory's own share has to wait for its turn.
        shares, goes_on = (
            tf.reshape(x, (length, -1, x.shape[-1]))
            for x in (self.projection(features), tf.cast(goes_on, tf.float32)[:, None])
        )
        stored = tf.reshape(memory, (length, -1, memory.shape[-1]))
        shares, first = tf.TensorArray(tf.float32, length).unstack(shares), stored[0]
        fresh = tf.concat([stored[1:], stored[:1]], 0) * (1 - goes_on)

        def advance(time: tf.Tensor, before: tf.Tensor, found: tf.TensorArray) -> Any:
            after = self.cell([shares.read(time), before])
            return time + 1, after * goes_on[time] + fresh[time], found.write(time, after)

        found = tf.TensorArray(tf.float32, length, element_shape=first.shape)
        found = tf.while_loop(
            lambda time, *_: time < length, advance, (0, first, found), maximum_iterations=length
        )[2]
        after = tf.reshape(found.stack(), memory.shape)
        return tf.concat([after[:, : self.size], features], axis=1), after

    def _features(self, parts: Sequence[Any]) -> Any:
        parts = self.view(parts) if self.view else parts
        inputs: Any = parts[0] if len(parts) == 1 else list(parts)
        features = inputs if self.encoder is None else self.encoder(inputs, training=False)
        return layers.Flatten(LAST)(features) if len(features.shape) > 2 else features


def _lstm(size: int) -> keras.Model:
    share, memory = keras.Input((4 * size,)), keras.Input((2 * size,))
    output, state = _rows(layers.Reshape((2, size))(memory))
    # A forget gate that starts open lets the first gradients reach far back.
    own = layers.Dense(4 * size, kernel_initializer="orthogonal")
    gates = layers.Reshape((4, size))(layers.Add()([share, own(layers.Reshape((size,))(output))]))
    own.bias.assign(np.repeat([0, 1, 0, 0], size))
    let_in, keep, let_out = _rows(layers.Activation("sigmoid")(layers.Cropping1D((0, 1))(gates)))
    new = layers.Activation("tanh")(layers.Cropping1D((3, 0))(gates))
    state = layers.Add()([layers.Multiply()([keep, state]), layers.Multiply()([let_in, new])])
    output = layers.Multiply()([let_out, layers.Activation("tanh")(state)])
    after = layers.Reshape((2 * size,))(layers.Concatenate()([output, state]))
    return keras.Model([share, memory], after, name="lstm")


def _gru(size: int) -> keras.Model:
    share, memory = keras.Input((3 * size,)), keras.Input((size,))
    own = layers.Dense(3 * size, kernel_initializer="orthogonal")(memory)
    given, own = (layers.Reshape((3, size))(x) for x in (share, own))
    gates = layers.Cropping1D((0, 1))(layers.Add()([given, own]))
    keep, recall = _rows(layers.Activation("sigmoid")(gates))
    recalled = layers.Multiply()([recall, layers.Cropping1D((2, 0))(own)])
    new = layers.Activation("tanh")(layers.Add()([layers.Cropping1D((2, 0))(given), recalled]))
    kept = layers.Multiply()([keep, layers.Subtract()([layers.Reshape((1, size))(memory), new])])
    after = layers.Reshape((size,))(layers.Add()([new, kept]))
    return keras.Model([share, memory], after, name="gru")


def _rows(x: Any) -> list[Any]:
    """`[B, n, size]` as n times `[B, 1, size]`."""
    return [layers.Cropping1D((row, x.shape[1] - row - 1))(x) for row in range(x.shape[1])]
