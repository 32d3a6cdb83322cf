"""The default layers for sets. All are built-in, and take any number of rows.

A set's part is `[B, rows, features + 1]`. Its last column marks the real rows, and the others are
zero.
"""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import layers

from agents.models.builders import LAST, convolved, dense

_IGNORED = 1000.0  # a logit this far down has a weight of exactly 0
_GAIN = math.sqrt(2)


def set_encoder(shapes: Sequence[Any], set_count: int, width: int) -> keras.Model:
    """Parts ↦ the features, each image's, and a summary of each set."""
    inputs = [keras.Input(shape) for shape in shapes]
    first = len(inputs) - set_count
    flat = [convolved(x) if len(x.shape) == 4 else x for x in inputs[:first]]
    flat += [each for part in inputs[first:] for each in _summary(part, width)]
    return keras.Model(inputs if inputs[1:] else inputs[0], layers.Concatenate()(flat))


def chooser(
    features: Any,
    items: Any,
    extra: int,
    sizes: Sequence[int],
    activation: str,
    head_gain: float,
    has_baseline: bool = False,
) -> keras.Model:
    """For these shapes: (features, a set) ↦ a score for each row, and then `extra` more.

    The context is bounded, so that a larger task than any in training cannot drown the items.
    """
    inputs = [keras.Input(features), keras.Input(items)]
    *earlier, last = sizes or (32,)
    x, context = inputs[1], dense(last, "tanh", 1.0)(inputs[0])
    for size in earlier:
        x = dense(size, activation, _GAIN)(x)
    shift = layers.Reshape((1, last))(dense(last, None, 1.0, use_bias=False)(context))
    x = layers.Activation(activation)(layers.Add()([dense(last, None, 1.0)(x), shift]))
    scores = dense(1, None, head_gain)(x)
    if extra:
        others = dense(extra, None, head_gain, name="further_options")(context)
        others = layers.Reshape((extra, 1))(others)
        scores = layers.Concatenate(axis=1)([scores, others])
    scores = layers.Reshape((-1,))(scores)
    if has_baseline:
        value = dense(1, None, head_gain)(dense(last, activation, _GAIN)(context))
        scores = layers.Add()([scores, value])
    return keras.Model(inputs, scores)


def marker_of(part: Any) -> Any:
    """`[B, 1, rows]`."""
    return layers.Cropping1D((part.shape[2] - 1, 0))(layers.Permute((2, 1))(part))


def items_of(part: Any) -> Any:
    """`[B, rows, features]`."""
    return layers.Permute((2, 1))(layers.Cropping1D((0, 1))(layers.Permute((2, 1))(part)))


def _summary(part: Any, width: int) -> list[Any]:
    """The mean and the maximum over the real items, and 1 / their number. All are 0 for none.

    A sum would leave the range of training when there are more items.
    """
    marker = marker_of(part)
    shares = layers.Activation("softmax")(layers.Rescaling(_IGNORED, -_IGNORED)(marker))
    shares = layers.Multiply()([shares, marker])
    read = layers.Multiply()([dense(width, "relu", _GAIN)(part), layers.Permute((2, 1))(marker)])
    mean = layers.Flatten(LAST)(layers.Dot((2, 1))([shares, read]))
    peaks = (layers.GlobalMaxPooling1D(LAST)(x) for x in (read, layers.Permute((2, 1))(shares)))
    return [mean, *map(layers.ReLU(), peaks)]  # a maximum over no row is −∞
