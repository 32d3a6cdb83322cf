"""Losses over a minibatch `[B]`. `weight` sums to 1, and is 0 on rows that only pad."""

from collections.abc import Sequence

import tensorflow as tf

from agents.maths.returns import same_shape


def mean(values: tf.Tensor, weight: tf.Tensor | None = None) -> tf.Tensor:
    if weight is None:
        return tf.reduce_mean(values)
    same_shape(values, weight)
    return dot(values, weight)


def dot(one: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """Σ one × other. As a matrix product it is one kernel, and as a sum it is three."""
    return tf.reshape(tf.reshape(one, (1, -1)) @ tf.reshape(other, (-1, 1)), ())


def means(columns: Sequence[tf.Tensor], weight: tf.Tensor) -> list[tf.Tensor]:
    """The `mean` of each, in one kernel."""
    same_shape(*columns, weight)
    return tf.unstack(tf.linalg.matvec(tf.stack(columns), weight))


def standardize(values: tf.Tensor, epsilon: float, weight: tf.Tensor | None = None) -> tf.Tensor:
    """Zero mean and unit spread along the last axis. One value stays; equal ones become 0."""
    share = 1 / values.shape[-1] if weight is None else weight
    center = tf.reduce_sum(share * values, -1, keepdims=True)
    spread = tf.sqrt(tf.reduce_sum(share * tf.square(values - center), -1, keepdims=True))
    # Below this, the spread is rounding error.
    varies = spread > 1e-6 * tf.abs(center)
    standardized = tf.where(varies, (values - center) / (spread + epsilon), 0.0)
    return tf.where(share == 1, values, standardized)


def clipped_policy_loss(
    ratio: tf.Tensor, advantage: tf.Tensor, clip: tf.Tensor, weight: tf.Tensor | None = None
) -> tf.Tensor:
    """−mean(min(ρ A, clip(ρ, 1 − ε, 1 + ε) A))."""
    same_shape(ratio, advantage)
    clipped = tf.clip_by_value(ratio, 1 - clip, 1 + clip)
    return -mean(tf.minimum(ratio * advantage, clipped * advantage), weight)


def value_loss(
    value: tf.Tensor,
    target: tf.Tensor,
    old_value: tf.Tensor | None = None,
    clip: tf.Tensor | None = None,
    weight: tf.Tensor | None = None,
) -> tf.Tensor:
    """mean(max((V − R)², (clip(V, V_old − c, V_old + c) − R)²)), or mean((V − R)²) without c."""
    same_shape(value, target)
    error = tf.square(value - target)
    if clip is not None:
        same_shape(value, old_value)
        clipped = tf.clip_by_value(value, old_value - clip, old_value + clip)
        error = tf.maximum(error, tf.square(clipped - target))
    return mean(error, weight)


def huber(error: tf.Tensor, delta: float) -> tf.Tensor:
    """½ error² up to `delta`, and from there on a line with the same slope."""
    near = tf.minimum(tf.abs(error), delta)
    return near * (tf.abs(error) - 0.5 * near)


def value_of(action: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Each row's value of its action. The gradient of a gather would be a slow scatter."""
    return tf.reduce_sum(values * tf.one_hot(action, values.shape[1]), axis=1)
