"""Advantages and returns over time-major `[T, N]` tensors."""

import tensorflow as tf


def advantages(
    reward: tf.Tensor,
    value: tf.Tensor,
    next_value: tf.Tensor,
    terminated: tf.Tensor,
    truncated: tf.Tensor,
    gamma: float,
    lam: float,
) -> tf.Tensor:
    """Generalised advantage estimation (arXiv 1506.02438). Add `value` for the λ-return.

    `next_value` is that of the true next observation, so a time limit still bootstraps, while
    either kind of end stops the sum. Rewards and values `[T, N, K]` are K kinds, such as costs.
    """
    shape = reward.shape
    if len(shape) == 3:  # each kind counts as a further environment
        reward, value, next_value = (
            tf.reshape(x, (shape[0], -1)) for x in (reward, value, next_value)
        )
        terminated, truncated = (tf.repeat(x, shape[2], axis=1) for x in (terminated, truncated))
    same_shape(reward, value, next_value, terminated, truncated)
    delta = td_target(reward, next_value, terminated, gamma) - value
    decay = tf.where(terminated | truncated, 0.0, gamma * lam)
    start = tf.zeros_like(delta[0])
    sums = tf.scan(lambda later, now: now[0] + now[1] * later, (delta, decay), start, reverse=True)
    return tf.reshape(sums, shape)


def td_target(
    reward: tf.Tensor, next_value: tf.Tensor, terminated: tf.Tensor, gamma: float | tf.Tensor
) -> tf.Tensor:
    """r + γ (1 − terminated) V(s′)."""
    same_shape(reward, next_value, terminated)
    return reward + gamma * tf.where(terminated, 0.0, next_value)


def explained_variance(prediction: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """1 for a perfect critic, and 0 for a constant one or a constant target."""
    same_shape(prediction, target)
    spread = tf.math.reduce_variance(target)
    return tf.math.divide_no_nan(spread - tf.math.reduce_variance(target - prediction), spread)


def same_shape(*tensors: tf.Tensor) -> None:
    """Refuse shapes that would broadcast, such as `[B, 1]` against `[B]`."""
    shapes = [tuple(tensor.shape) for tensor in tensors]
    if len(set(shapes)) > 1:
        raise ValueError(f"Expected equal shapes: {shapes}")
