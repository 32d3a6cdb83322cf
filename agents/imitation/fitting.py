"""Supervised learning on demonstrations, until the loss on held-out episodes stops falling."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from agents.compiler.loops import repeat
from agents.errors import UsageError
from agents.learner import Examples
from agents.maths.losses import mean
from agents.models.optimizer import adam, descend

HELD_OUT = 10  # one episode in this many
ROUND_STEPS, MOST_ROUNDS = 200, 50  # gradient steps between two looks at the held-out loss
_PATIENCE, _SLOWDOWNS, _SLOWER = 3, 3, 0.25
_BATCHSIZE, _IMAGE_BATCHSIZE, _LEAST_PIECES = 256, 32, 8
_RATE, _IMAGE_RATE = 2e-3, 5e-4
_BYTES_A_CALL = 64e6


def held_out(ended: np.ndarray) -> np.ndarray:
    """The rows of every tenth episode. With too few episodes for that, the last tenth of each."""
    episode = np.cumsum(ended) - ended
    if episode[-1] >= HELD_OUT // 2:
        return episode % HELD_OUT == HELD_OUT // 2 - 1
    lengths = np.bincount(episode)
    left = np.cumsum(lengths)[episode] - np.arange(len(ended))
    return left <= lengths[episode] // HELD_OUT


class Fit:
    """Lowers a loss for each row. It compiles once, and can be run again on more data."""

    def __init__(
        self,
        variables: Sequence[Any],
        loss: Callable[[Examples], tf.Tensor],
        program: Callable[[Any], Any],
        has_images: bool,
        piece_length: int = 1,
    ) -> None:
        self._variables, self._loss, self._length = list(variables), loss, piece_length
        self._optimizer, self._rate = adam(variables, 1e-8), _IMAGE_RATE if has_images else _RATE
        size = _IMAGE_BATCHSIZE if has_images else _BATCHSIZE
        self._pieces = max(size // piece_length, _LEAST_PIECES)
        self._descend, self._measure = program(self._steps), program(self._mean_loss)

    def run(
        self,
        read: Callable[[np.ndarray], Examples],
        is_usable: np.ndarray,
        is_held: np.ndarray,
        rng: np.random.Generator,
        after_round: Callable[[], None] = lambda: None,
    ) -> None:
        """Learn from the usable rows, which `read` gives by their numbers."""
        own, held = is_usable & ~is_held, is_usable & is_held
        own, held = (x if x.any() else is_usable for x in (own, held))
        row_bytes = sum(x.nbytes for x in tf.nest.flatten(read(np.zeros(1, int))))
        most = int(_BYTES_A_CALL / (row_bytes * self._pieces * self._length))
        at_once = min(max(most, 1), ROUND_STEPS)

        def minibatches(count: int, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            starts = rng.choice(np.flatnonzero(among), (count, 1, self._pieces))
            rows = (starts + np.arange(self._length)[:, None]).reshape(count, -1)
            counts = among[rows % len(among)]  # a piece may run into rows of the other kind
            return rows % len(among), (counts / counts.sum(axis=1, keepdims=True)).astype("f")

        def learn(among: np.ndarray, rate: float) -> None:
            for _ in range(ROUND_STEPS // at_once):
                rows, weight = minibatches(at_once, among)
                self._descend(read(rows), weight, rate)
            after_round()

        test_rows, test_weight = minibatches(min(at_once, 16), held)
        rate, least, waited, best = self._rate, math.inf, 0, None
        for _ in range(MOST_ROUNDS):
            learn(own, rate)
            loss, waited = float(self._measure(read(test_rows), test_weight)), waited + 1
            if loss < least:
                least, waited, best = loss, 0, [x.numpy() for x in self._variables]
            if waited == _PATIENCE:
                rate, waited = rate * _SLOWER, 0
            if rate <= self._rate * _SLOWER**_SLOWDOWNS:
                break
        if best is None:
            raise UsageError(
                "The loss on the demonstrations is NaN or infinite. Check the scale of their "
                "observations and rewards, and your own models."
            )
        for variable, value in zip(self._variables, best, strict=True):
            variable.assign(value)
        after_round()
        learn(is_usable, self._rate * _SLOWER**2)  # the held-out episodes have their lessons too

    def _steps(self, shown: Examples, weight: tf.Tensor, rate: tf.Tensor) -> Any:
        self._optimizer.learning_rate.assign(rate)

        def step(index: tf.Tensor) -> dict[str, tf.Tensor]:
            with tf.GradientTape() as tape:
                loss = self._loss_of(shown, weight, index)
            descend(self._optimizer, tape.gradient(loss, self._variables), self._variables, None)
            return {"loss": loss}

        return repeat(weight.shape[0], step)

    def _mean_loss(self, shown: Examples, weight: tf.Tensor) -> tf.Tensor:
        return repeat(weight.shape[0], lambda i: {"loss": self._loss_of(shown, weight, i)})["loss"]

    def _loss_of(self, shown: Examples, weight: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
        shown, weight = tf.nest.map_structure(lambda x: tf.gather(x, index), (shown, weight))
        return mean(self._loss(shown), weight)
