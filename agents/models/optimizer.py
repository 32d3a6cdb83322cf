"""Moving weights inside a graph: by Keras' Adam, or towards another network's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from agents.compiler.packing import Packing
from agents.compiler.sharing import runtime_constant


def adam(variables: Sequence[Any], epsilon: float, momentum: float = 0.9) -> keras.optimizers.Adam:
    """An optimiser with its slots made, so that a graph can use it and a checkpoint fill it."""
    optimizer = JoinedAdam(beta_1=momentum, epsilon=epsilon)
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


class JoinedAdam(keras.optimizers.Adam):
    """Keras' Adam with the moments of small weights joined, since each kernel has a fixed cost.

    `variables` still has two moments for each weight, so what is saved is as Keras' own.
    """

    def build(self, variables: Sequence[Any]) -> None:
        keras.Optimizer.build(self, variables)
        self._weights = tuple(map(_inner, variables))
        self._packing = Packing(self._weights)
        packs = self._packing.join([x.numpy() for x in self._weights])
        self._moments = [
            [self.add_variable(x.shape, dtype=x.dtype.name, name=name) for x in packs]
            for name in ("momentum", "velocity")
        ]
        self._shown = tuple(
            _Moment(packs[pack], start, tuple(weight.shape))
            for weight, (pack, start) in zip(variables, self._packing.places(), strict=True)
            for packs in self._moments
        )

    @property
    def variables(self) -> list[Any]:
        return [*super().variables[:2], *self._shown]

    def set_weights(self, weights: Sequence[Any]) -> None:
        for variable, value in zip(self.variables, weights, strict=True):
            variable.assign(value)

    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        self.step(grads, trainable_variables or self._weights)

    def step(self, gradients: Any, variables: Any, max_norm: float | None = None) -> None:
        """Clip by the global norm, and descend. A weight without a gradient stays as it is."""
        given = {
            id(_inner(x)): g for g, x in zip(gradients, variables, strict=True) if g is not None
        }
        if given.keys() - set(map(id, self._weights)):
            raise ValueError("The optimiser was not made for one of these variables.")
        if not given:
            return
        join, weights = self._packing.join, self._weights
        each = [given[id(x)] if id(x) in given else tf.zeros_like(x) for x in weights]
        packs = join(list(map(tf.convert_to_tensor, each)))
        if max_norm is not None:
            packs, _ = tf.clip_by_global_norm(packs, runtime_constant(max_norm))
        shares: list[Any] = [1.0] * len(packs)
        if len(given) < len(weights):
            shares = join([np.full(x.shape, id(x) in given, x.dtype.name) for x in weights])

        count = tf.cast(self.iterations.value.assign_add(1), tf.float32)
        rate = self.learning_rate * tf.sqrt(1 - self.beta_2**count) / (1 - self.beta_1**count)
        moves = []
        for gradient, share, *moments in zip(packs, shares, *self._moments, strict=True):
            m, v = (moment.value.read_value() for moment in moments)
            m += (gradient - m) * (share * (1 - self.beta_1))
            v += (gradient * gradient - v) * (share * (1 - self.beta_2))
            for moment, value in zip(moments, (m, v), strict=True):
                moment.value.assign(value, read_value=False)
            moves.append(m * tf.cast(rate, m.dtype) / (tf.sqrt(v) + self.epsilon))
        for weight, move in zip(weights, self._packing.split(moves), strict=True):
            if id(weight) in given:
                weight.assign_sub(move, read_value=False)


@dataclass(frozen=True, eq=False)
class _Moment:
    """One weight's part of a joined moment."""

    joined: keras.Variable
    start: int
    shape: tuple[int, ...]

    @property
    def value(self) -> tf.Tensor:
        with tf.device(self.joined.value.device):
            return tf.reshape(tf.reshape(self.joined, [-1])[self._place], self.shape)

    def numpy(self) -> np.ndarray:
        return self.joined.numpy().ravel()[self._place].reshape(self.shape)

    def assign(self, value: Any) -> None:
        whole = np.array(self.joined.numpy())
        whole.reshape(-1)[self._place] = np.ravel(value)
        self.joined.assign(whole)

    @property
    def _place(self) -> slice:
        return slice(self.start, self.start + math.prod(self.shape))


def _inner(variable: Any) -> tf.Variable:
    return variable.value if isinstance(variable, keras.Variable) else variable
