"""The default networks."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import layers

Shape = tuple[int, ...]

LAST = "channels_last"  # whatever Keras' global setting is


def mlp(
    input_shape: Shape,
    output_dim: int,
    hidden_sizes: Sequence[int] = (64, 64),
    activation: str = "tanh",
    head_gain: float = 1.0,
    hidden_gain: float = math.sqrt(2),
    layer_norm: bool = False,
    batch_norm: bool = False,
) -> keras.Model:
    """Dense layers with orthogonal kernels and an L2 loss on each."""
    inputs = keras.Input(input_shape)
    x = layers.Flatten(LAST)(inputs) if len(input_shape) > 1 else inputs
    for size in hidden_sizes:
        if batch_norm:
            x = layers.Dense(size, use_bias=False, **_kernel(hidden_gain))(x)
            x = layers.Activation(activation)(layers.BatchNormalization()(x))
        elif layer_norm:
            x = layers.Dense(size, **_kernel(hidden_gain))(x)
            x = layers.Activation(activation)(layers.LayerNormalization(epsilon=1e-5)(x))
        else:
            x = layers.Dense(size, activation, **_kernel(hidden_gain))(x)
    return keras.Model(inputs, layers.Dense(output_dim, **_kernel(head_gain))(x))


def cnn_encoder(input_shape: Shape | list[Shape]) -> keras.Model:
    """A CNN for each image `(H, W, C)`, joined with the features if there are any."""
    shapes = input_shape if isinstance(input_shape, list) else [input_shape]
    inputs = [keras.Input(shape) for shape in shapes]
    features = [convolved(x) if len(x.shape) == 4 else x for x in inputs]
    if len(inputs) == 1:
        return keras.Model(inputs[0], features[0])
    return keras.Model(inputs, layers.Concatenate()(features))


def convolved(x: Any) -> Any:
    # (filters, kernel, stride): the DQN paper's network, or a lighter one where that cannot fit.
    side = min(x.shape[1:3])
    if side >= 36:
        stack, width = [(32, 8, 4), (64, 4, 2), (64, 3, 1)], 512
    else:
        stack, width = [(16, 4, 2) if side >= 12 else (16, 3, 1), (32, 3, 1 + (side >= 24))], 128
    for filters, kernel, stride in stack:
        x = layers.Conv2D(
            filters, kernel, stride, data_format=LAST, activation="relu", **_kernel(math.sqrt(2))
        )(x)
    return layers.Dense(width, "relu", **_kernel(math.sqrt(2)))(layers.Flatten(LAST)(x))


def dense(units: int, activation: str | None, gain: float, **options: Any) -> layers.Dense:
    return layers.Dense(units, activation, **_kernel(gain), **options)


def _kernel(gain: float) -> dict[str, Any]:
    return {
        "kernel_initializer": keras.initializers.Orthogonal(gain),
        "kernel_regularizer": keras.regularizers.L2(0.01),
    }
