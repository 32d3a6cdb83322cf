"""What an update needs of the standard distributions. Each result is `[B, columns]`.

TensorFlow Probability gives the same numbers, but is slow to import and makes larger programs.
"""

import math

import tensorflow as tf


class Normal:
    def __init__(self, mean: tf.Tensor, log_std: tf.Tensor) -> None:
        self.mean, self.log_std = mean, log_std

    def log_prob(self, action: tf.Tensor) -> tf.Tensor:
        z = (action - self.mean) * tf.exp(-self.log_std)
        return -0.5 * z * z - (self.log_std + 0.5 * math.log(2 * math.pi))

    def entropy(self) -> tf.Tensor:
        return tf.broadcast_to(
            self.log_std + 0.5 * math.log(2 * math.pi * math.e), tf.shape(self.mean)
        )

    def kl_divergence(self, other: "Normal") -> tf.Tensor:
        z = (self.mean - other.mean) * tf.exp(-other.log_std)
        log_ratio = self.log_std - other.log_std
        return 0.5 * (z * z + tf.math.expm1(2 * log_ratio)) - log_ratio


class Categorical:
    """Of logits `[B, columns, options]`."""

    def __init__(self, logits: tf.Tensor) -> None:
        self.log_probs = tf.nn.log_softmax(logits)

    def log_prob(self, action: tf.Tensor) -> tf.Tensor:
        options = tf.range(self.log_probs.shape[-1], dtype=tf.float32)
        is_taken = tf.cast(action, tf.float32)[..., None] == options
        return tf.reduce_sum(tf.where(is_taken, self.log_probs, 0.0), axis=-1)

    def entropy(self) -> tf.Tensor:
        return self._expected(-self.log_probs)

    def kl_divergence(self, other: "Categorical") -> tf.Tensor:
        return self._expected(self.log_probs - other.log_probs)

    def _expected(self, values: tf.Tensor) -> tf.Tensor:
        probs = tf.exp(self.log_probs)
        # A forbidden option's huge value would overflow in a gradient.
        return tf.reduce_sum(probs * tf.where(probs > 0, values, 0.0), axis=-1)


def bernoulli(logits: tf.Tensor) -> Categorical:
    return Categorical(tf.stack([tf.zeros_like(logits), logits], axis=-1))
