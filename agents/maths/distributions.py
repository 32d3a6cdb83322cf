"""The distribution of actions that an actor's scores stand for."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tensorflow_probability as tfp

tfd = tfp.distributions


class ActionDistribution:
    """Independent Gaussian, categorical and Bernoulli heads over scores `[B, K]`.

    `heads` are those of an `ActionLayout`. `log_std` has one value for each continuous
    dimension, or one for all. Every method sums over action dimensions and gives `[B]`.
    """

    def __init__(self, heads: Sequence[Any], scores: tf.Tensor, log_std: tf.Tensor) -> None:
        self._heads = heads
        self._parts = []
        first = 0
        for head in heads:
            own = scores[:, head.scores]
            if head.kind == "choice":
                self._parts.append(tfd.Categorical(logits=own[:, None, :]))
            elif head.kind == "binary":
                self._parts.append(tfd.Bernoulli(logits=own))
            else:
                last = first + own.shape[1]
                own_log_std = log_std if log_std.shape[0] == 1 else log_std[first:last]
                self._parts.append(tfd.Normal(own, tf.exp(own_log_std)))
                first = last

    def log_prob(self, action: tf.Tensor) -> tf.Tensor:
        terms = []
        for head, part in zip(self._heads, self._parts, strict=True):
            own = action[:, head.actions]
            terms.append(part.log_prob(tf.cast(own, tf.int32) if head.kind == "choice" else own))
        return _total(terms)

    def entropy(self) -> tf.Tensor:
        return _total([part.entropy() for part in self._parts])

    def kl(self, other: "ActionDistribution") -> tf.Tensor:
        """KL(self ‖ other)."""
        pairs = zip(self._parts, other._parts, strict=True)
        return _total([tfd.kl_divergence(mine, theirs) for mine, theirs in pairs])


def _total(terms: list[tf.Tensor]) -> tf.Tensor:
    return tf.add_n([tf.reduce_sum(term, axis=1) for term in terms])
