"""The distribution of actions that an actor's scores stand for."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from agents.acting.heads import Head


class ActionDistribution:
    """The heads' independent distributions, for scores `[B, K]`.

    `log_std` has one value for each column that needs one, or one for all. Every method sums over
    action dimensions and gives `[B]`.
    """

    def __init__(self, heads: Sequence[Head], scores: tf.Tensor, log_std: tf.Tensor) -> None:
        self._heads, self._arguments, end = heads, [], 0
        for head in heads:
            first, end = end, end + head.size * head.has_log_std
            own_log_std = log_std if log_std.shape[0] == 1 else log_std[first:end]
            self._arguments.append((scores[:, head.scores], own_log_std))
        self._forms = [x.closed_form(*of) for x, of in zip(heads, self._arguments, strict=True)]

    @property
    def parts(self) -> list[Any]:
        """Each head's, as TensorFlow Probability has it."""
        return [x.distribution(*of) for x, of in zip(self._heads, self._arguments, strict=True)]

    def log_prob(self, action: tf.Tensor) -> tf.Tensor:
        pairs = zip(self._heads, self._forms, strict=True)
        return _total([part.log_prob(action[:, head.actions]) for head, part in pairs])

    def entropy(self) -> tf.Tensor:
        return _total([part.entropy() for part in self._forms])

    def kl(self, other: "ActionDistribution") -> tf.Tensor:
        """KL(self ‖ other)."""
        pairs = zip(self._forms, other._forms, strict=True)
        return _total([mine.kl_divergence(theirs) for mine, theirs in pairs])


def _total(terms: list[tf.Tensor]) -> tf.Tensor:
    return tf.add_n([tf.reduce_sum(term, axis=1) for term in terms])
