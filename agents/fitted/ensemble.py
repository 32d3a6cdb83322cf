"""Fitting several small networks at once, each to its own resample of the log."""

from collections.abc import Callable
from typing import Any

import agents.backend  # noqa: F401

import keras
import numpy as np
import tensorflow as tf

from agents.compiler.loops import repeat
from agents.compiler.program import Program
from agents.envs.fitted.dynamics import bounded_log_std, network
from agents.errors import RunError
from agents.models.optimizer import adam, descend
from agents.system.devices import select_device

Loss = Callable[[Any, Any], Any]  # (outputs, labels) `[K, B, ...]` ↦ `[K, B]`
_WIDTH, _BATCHSIZE, _RATE, _DECAY = 64, 192, 6e-3, 0.02
_ROUNDS, _TESTED_ROWS = 10, 4096
_xp = tf.experimental.numpy


def gaussian_loss(outputs: Any, aims: Any, weight: Any = 1.0, beta: float = 0.5) -> Any:
    """Means and then log-stds. Weighing by σ^2β keeps noisy rows in the fit (arXiv 2203.09168)."""
    mean, raw = tf.split(outputs, 2, axis=-1)
    log_std = bounded_log_std(raw, _xp)
    losses = 0.5 * tf.square((aims - mean) * tf.exp(-log_std)) + log_std
    return tf.reduce_sum(weight * tf.stop_gradient(tf.exp(2 * beta * log_std)) * losses, axis=-1)


def fit_members(
    inputs: np.ndarray,
    labels: np.ndarray,
    pools: np.ndarray,
    held_out: np.ndarray,
    outputs: int,
    losses: tuple[Loss, Loss],
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """The layers of a member for each row of `pools`, which holds the rows that it learns from.

    `losses` are the one to descend, and the one by which each keeps its best round.
    """
    count, width, device = len(pools), inputs.shape[1], select_device("auto")
    shapes = [(width, _WIDTH), (1, _WIDTH), (_WIDTH, _WIDTH), (1, _WIDTH), (_WIDTH, outputs)]
    first = [rng.normal(0, x[0] ** -0.5, (count, *x)) * (x[0] > 1) for x in shapes]
    first[0] = rng.normal(0, width**-0.5, first[0].shape)
    first[-1] *= 0.1
    first += [np.zeros((count, 1, outputs)), np.zeros((count, width, outputs))]
    with tf.device(device):
        weights = [keras.Variable(x, dtype="float32") for x in first]
        optimizer = adam(weights, 1e-8)
    steps = int(np.clip(pools.shape[1] / 5, 2000, 6000)) // _ROUNDS
    tested = np.resize(rng.permutation(held_out), _TESTED_ROWS)

    def of(loss: Loss, rows: Any, inputs: Any, labels: Any) -> tf.Tensor:
        found = network([x.value for x in weights], tf.gather(inputs, rows), _xp)
        return tf.reduce_mean(loss(found, tf.gather(labels, rows)), axis=1)

    def one_round(rows: Any, rates: Any, *data: Any) -> tf.Tensor:
        def step(index: tf.Tensor) -> dict[str, tf.Tensor]:
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(of(losses[0], rows[index], *data))
            optimizer.learning_rate.assign(rates[index])
            descend(optimizer, tape.gradient(loss, weights), weights, 3.0 * count)
            for kernel in weights[:5:2]:
                kernel.assign(kernel * (1 - _DECAY * rates[index]))
            return {"loss": loss}

        repeat(steps, step)
        return of(losses[1], np.tile(tested, (count, 1)), *data)

    program, data = Program(one_round, device), (np.float32(inputs), np.float32(labels))
    progress = np.linspace(0, 1, steps * _ROUNDS, dtype=np.float32)
    rates = _RATE * np.minimum(50 * progress, 1) * np.cos(progress * np.pi / 2) ** 2
    least, best = np.full(count, np.inf), [np.array(x, np.float32) for x in first]
    for own_rates in rates.reshape(_ROUNDS, steps):
        drawn = rng.integers(pools.shape[1], size=(steps, count, _BATCHSIZE))
        found = program(np.int32(pools[np.arange(count)[:, None], drawn]), own_rates, *data)
        is_better, least = found < least, np.fmin(found, least)
        for kept, weight in zip(best, weights, strict=True):
            kept[is_better] = weight.numpy()[is_better]
    if not np.isfinite(least).all():
        raise RunError("The fit gave NaN. Look for readings in the log that are far out of range.")
    return best
