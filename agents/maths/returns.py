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
    either kind of end stops the sum.
    """
    same_shape(reward, value, next_value, terminated, truncated, rank=2)
    delta = td_target(reward, next_value, terminated, gamma) - value
    decay = tf.where(terminated | truncated, 0.0, gamma * lam)
    return tf.scan(
        lambda later, now: now[0] + now[1] * later,
        (delta, decay),
        initializer=tf.zeros_like(delta[0]),
        reverse=True,
    )


def advantages_of_each(
    signal: tf.Tensor,
    value: tf.Tensor,
    next_value: tf.Tensor,
    terminated: tf.Tensor,
    truncated: tf.Tensor,
    gamma: float,
    lam: float,
) -> tf.Tensor:
    """`advantages` `[T * N, K]`, for K kinds of reward or cost, each with its values."""
    steps, count = terminated.shape[0], value.shape[-1]
    terms = [tf.reshape(x, (steps, -1)) for x in (signal, value, next_value)]
    terms += [tf.repeat(x, count, axis=1) for x in (terminated, truncated)]
    return tf.reshape(advantages(*terms, gamma, lam), (-1, count))  # type: ignore[call-arg]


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


def same_shape(*tensors: tf.Tensor, rank: int | None = None) -> None:
    """Refuse shapes that would broadcast, such as `[B, 1]` against `[B]`."""
    shapes = [tuple(tensor.shape) for tensor in tensors]
    if len(set(shapes)) > 1 or rank not in (None, len(shapes[0])):
        raise ValueError(f"Expected equal shapes{f' of rank {rank}' if rank else ''}: {shapes}")
