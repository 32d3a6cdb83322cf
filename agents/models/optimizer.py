"""Moving weights inside a graph: by Keras' Adam, or towards another network's."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from agents.compiler.sharing import runtime_constant
from agents.models.adam import JoinedAdam


def adam(variables: Sequence[Any], epsilon: float) -> keras.optimizers.Adam:
    """An optimiser with its slots made, so that a graph can use it and a checkpoint fill it."""
    optimizer = JoinedAdam(epsilon=epsilon)
    optimizer.build(list(variables))
    return optimizer


def descend(
    optimizer: keras.optimizers.Optimizer,
    gradients: Sequence[Any],
    variables: Sequence[Any],
    max_norm: float | None,
) -> None:
    """Clip the gradients by their global norm and apply them. Unused variables stay as they are."""
    if isinstance(optimizer, JoinedAdam):
        return optimizer.step(gradients, variables, max_norm)
    used = [pair for pair in zip(gradients, variables, strict=True) if pair[0] is not None]
    if not used:
        return
    dense = [tf.convert_to_tensor(gradient) for gradient, _ in used]
    if max_norm is not None:
        dense, _ = tf.clip_by_global_norm(dense, max_norm)
    optimizer.apply(dense, [variable for _, variable in used])


def minimize(optimizer: Any, tape: Any, loss: tf.Tensor, of: keras.Model, max_norm: Any) -> None:
    """One step of a network down a loss. Whatever else the loss depends on stays as it is."""
    variables = of.trainable_variables
    descend(optimizer, tape.gradient(loss, variables), variables, max_norm)


def follow(target: keras.Model, source: keras.Model, rate: float, when: Any = None) -> None:
    """target ← (1 − rate) target + rate source, always or `when` a tensor is True."""
    share = runtime_constant(rate)
    for behind, ahead in zip(target.weights, source.weights, strict=True):
        moved = ahead if rate == 1 else behind + share * (ahead - behind)
        behind.assign(moved if when is None else tf.where(when, moved, behind))
