"""The best step in a trust region, under a linear model of reward and of several costs."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from agents.maths.trust_region import Product, natural_step

# Prices are per unit of gradient. A cost that no price can hold gets the highest. That of a cost
# which is still within its budget is higher again, so that no other recovers at its expense.
_LOWEST, _HIGHEST, _HIGHEST_WITHIN = map(math.log, (1e-9, 1e6, 1e12))
_GRID, _GRIDS, _SWEEPS = 64, 5, 200
# Where the gradients cancel, what is left is rounding error, and is not stretched to the edge.
_CANCELLED = 1e-3


class Subspace(NamedTuple):
    """The natural gradients' span, which holds every best step. The trust region is ‖y‖ ≤ 1."""

    basis: tf.Tensor  # [K, P]: y stands for the step y @ basis
    slopes: tf.Tensor  # [K, K], float64: each gradient's, along each direction of the basis

    def step(self, weights: tf.Tensor) -> tf.Tensor:
        """The natural step up u g − Σ w b, for the weights (u, *w)."""
        terms = tf.cast(weights, tf.float64)[:, None] * self.slopes
        sizes = tf.norm(terms, axis=1)
        size = tf.where(sizes[0] > 0, sizes[0], 1e-6 * tf.reduce_max(sizes))  # as in `best_weights`
        y = _on_edge(tf.math.divide_no_nan(terms[0] - tf.reduce_sum(terms[1:], axis=0), size))
        return tf.linalg.matvec(self.basis, tf.cast(y, tf.float32), transpose_a=True)


def subspace(gradients: tf.Tensor, product: Product, max_kl: Any, iterations: int) -> Subspace:
    """For the gradients `[1 + C, P]` of reward and of each cost, by one solve for each."""
    basis: list[tf.Tensor] = []
    images: list[tf.Tensor] = []
    for gradient in tf.unstack(gradients):  # Gram-Schmidt, where xᵀF x is a squared length
        x = natural_step(gradient, product, 0.5, iterations).step
        for earlier, image in zip(basis, images, strict=True):
            x -= tf.reduce_sum(x * image) * earlier
        image = product(x)
        square = tf.reduce_sum(x * image)
        scale = tf.where(square > _CANCELLED**2, tf.math.rsqrt(square), 0.0)
        basis.append(scale * x)
        images.append(scale * image)
    stacked = tf.sqrt(2.0 * max_kl) * tf.stack(basis)
    return Subspace(stacked, tf.cast(tf.matmul(gradients, stacked, transpose_b=True), tf.float64))


def best_weights(space: Subspace, budgets: Any, beta: Any = 0.0) -> tf.Tensor:
    """The (u, *w) whose step maximises gᵀx + β Σ log(budget − bᵀx), with each bᵀx ≤ its budget.

    u is 1, and w are the Lagrange multipliers. If no step in the trust region keeps all budgets,
    u is 0, and the step lowers the costs that are over.
    """
    sizes = tf.maximum(tf.norm(space.slopes, axis=1), 1e-30)
    gain, *rises = tf.unstack(space.slopes / sizes[:, None])
    room, strength = tf.cast(budgets, tf.float64) / sizes[1:], tf.cast(beta, tf.float64) / sizes[0]
    highest = tf.where(room < 0, _exactly(_HIGHEST), _exactly(_HIGHEST_WITHIN))

    def sweep(count: tf.Tensor, before: tf.Tensor, _: tf.Tensor) -> Any:
        """Coordinate descent on the dual, which is convex. For one cost, one sweep is exact."""
        logs = tf.unstack(before)
        for i, rise in enumerate(rises):
            others = gain - sum(tf.exp(logs[j]) * x for j, x in enumerate(rises) if j != i)
            logs[i] = _log_price(others, rise, room[i], strength, highest[i])
        return count + 1, tf.stack(logs), tf.reduce_max(tf.abs(tf.stack(logs) - before)) > 1e-6

    start = (0, tf.fill([len(rises)], _exactly(_LOWEST)), tf.constant(True))
    logs = tf.while_loop(lambda count, _, moved: moved & (count < _SWEEPS), sweep, start)[1]
    prices = tf.where(logs > _LOWEST + 1e-3, tf.exp(logs) / sizes[1:], 0)
    recovers = tf.reduce_max(logs) > _HIGHEST - 1e-3
    prices = tf.where(recovers, prices / tf.reduce_max(prices), prices * sizes[0])
    return tf.concat([[tf.cast(~recovers, tf.float64)], prices], axis=0)


def _log_price(others: tf.Tensor, rise: tf.Tensor, room: Any, strength: Any, high: Any) -> Any:
    """The least price whose step leaves the slack that the barrier asks for, on finer grids."""
    low, shares = _exactly(_LOWEST), tf.range(1, _GRID + 1, dtype=tf.float64) / _GRID
    width = high - low
    for _ in range(_GRIDS):
        prices = tf.exp(low + width * shares)
        slack = room - tf.linalg.matvec(_on_edge(others - prices[:, None] * rise), rise)
        too_low = tf.reduce_sum(tf.cast(slack < strength / prices, tf.float64)[:-1])
        width /= _GRID
        low += too_low * width
    return low + width


def _on_edge(x: tf.Tensor) -> tf.Tensor:
    return x * tf.math.rsqrt(tf.reduce_sum(x * x, axis=-1, keepdims=True) + _CANCELLED**2)


def _exactly(value: float) -> tf.Tensor:
    return tf.constant(value, tf.float64)
