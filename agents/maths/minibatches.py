"""Minibatches: drawn on the host, where shuffling is cheap, and gathered in the graph."""

from typing import Any

import numpy as np
import tensorflow as tf


def minibatch_rows(
    rng: np.random.Generator,
    size: int,
    batchsize: int,
    epochs: int,
    permute: bool = True,
    independent: bool = False,
) -> np.ndarray:
    """Row numbers `[epochs, minibatches, batchsize]`. −1 pads an epoch's short last minibatch.

    `permute` gives each epoch a new order; `independent` draws each minibatch on its own.
    """
    batchsize = min(batchsize, size)
    count = -(-size // batchsize)
    if independent:
        draws = [rng.choice(size, batchsize, replace=False) for _ in range(epochs * count)]
        return np.array(draws, np.int32).reshape(epochs, count, batchsize)
    rows = np.full((epochs, count * batchsize), -1, np.int32)
    for epoch in rows:
        epoch[:size] = rng.permutation(size) if permute else np.arange(size)
    return rows.reshape(epochs, count, batchsize)


def gather(data: Any, rows: tf.Tensor) -> tuple[Any, tf.Tensor]:
    """The given rows of a nest of tensors, and weights that average over the real ones."""
    return rows_of(data, rows), weights_of(rows)


def rows_of(data: Any, rows: tf.Tensor) -> Any:
    safe = tf.maximum(rows, 0)
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, safe), data)


def weights_of(rows: tf.Tensor) -> tf.Tensor:
    """For one minibatch, or for several along the last axis."""
    real = tf.cast(rows >= 0, tf.float32)
    return real / tf.reduce_sum(real, -1, keepdims=True)


def merge_time(data: Any) -> Any:
    """A nest of `[T, N, ...]` tensors as `[T * N, ...]`."""
    return tf.nest.map_structure(lambda tensor: tf.reshape(tensor, (-1, *tensor.shape[2:])), data)


def piece_rows(pieces: np.ndarray, steps: int, num_envs: int, length: int) -> np.ndarray:
    """Minibatches `[..., P]` of pieces' numbers as their rows `[..., length * P]`, time-major.

    Each environment's `steps` steps are cut into pieces of `length`. −1 pads the last one.
    """
    block, env = np.divmod(pieces[..., None, :], num_envs)
    time = block * length + np.arange(length)[:, None]
    rows = np.where((block >= 0) & (time < steps), time * num_envs + env, -1)
    return rows.reshape(*pieces.shape[:-1], -1).astype(np.int32)
