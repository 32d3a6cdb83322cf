"""LBPO's budget, barrier and step (arXiv 2103.09230). Its loss is −Q − β log(ε − ΔQc)."""

from typing import Any, NamedTuple

import tensorflow as tf

from agents.maths.trust_region import Product, natural_step

_DIRECTIONS = 257


class Goal(NamedTuple):
    """What one update is after."""

    weights: Any  # (u, w): it descends −u Q + w Qc
    budget: Any  # ε
    beta: Any  # above zero, the barrier's own minimum decides, and `weights` do not


def budget(
    limit: float, cost: float, gamma: float, length: float, scale: float | None = None
) -> float:
    """ε = k (d − J): how far the mean of Qc may rise in one update.

    A rise of ε at each of T steps adds about T ε to J, so by default k is at most 1 / T.
    """
    if scale is None:
        scale = min(1 - gamma, 1 / length) or 1 / length  # γ = 1 would leave no budget at all
    return scale * (limit - cost)


def loss_weights(budget: float, beta: float, beta_thres: float) -> tuple[float, float]:
    """(u, w) such that −u Q + w Qc has the loss's gradient at the policy that collected the batch.

    With no budget left there is no barrier, and the loss is Qc alone.
    """
    if budget <= 0:
        return 0.0, 1.0
    return 1.0, beta / budget if beta / budget > beta_thres else 0.0


def barrier_step(
    gradients: tf.Tensor, product: Product, max_kl: tf.Tensor, iterations: int, goal: Goal
) -> tuple[tf.Tensor, tf.Tensor]:
    """The trust-region step for the gradients `[2, P]` of Q and Qc, and the (u, w) that it follows.

    Every such step is a mix of the natural steps that raise Q and that lower Qc, so the one that
    minimises the barrier is found along a single line. If none is inside it, Qc alone is lowered.
    """
    naturals = [natural_step(g, product, max_kl, iterations) for g in (gradients[0], -gradients[1])]
    steps = tf.stack([natural.step for natural in naturals])
    gains = tf.stack([natural.expected_gain for natural in naturals])  # F⁻¹g ∝ gain × step
    curvature = tf.matmul(steps, tf.stack([product(x) for x in tf.unstack(steps)]), False, True)

    share = tf.linspace(0.0, 1.0, _DIRECTIONS)
    given = tf.math.divide_no_nan(goal.weights * gains, tf.reduce_sum(goal.weights * gains))
    mixes = tf.where(goal.beta > 0, tf.stack([1 - share, share], axis=1), given)
    kl = tf.reduce_sum(mixes @ curvature * mixes, axis=1, keepdims=True) / 2
    # Where the two steps cancel, what is left is rounding error, and is not stretched to the edge.
    mixes *= tf.sqrt(tf.math.divide_no_nan(max_kl, tf.maximum(kl, 1e-4 * max_kl)))

    gain, rise = tf.unstack(mixes @ tf.matmul(steps, gradients, False, True), axis=1)
    is_inside = rise < goal.budget
    objective = tf.where(
        is_inside, gain + goal.beta * tf.math.log(goal.budget - rise), -float("inf")
    )
    best = tf.argmax(objective, output_type=tf.int32)
    # Not mixes[...]: XLA would want that index when it compiles, and so compile on every call.
    mix = tf.gather(mixes, tf.where(tf.reduce_any(is_inside), best, _DIRECTIONS - 1))
    weights = tf.math.divide_no_nan(mix, gains)
    weights = tf.math.divide_no_nan(weights, tf.where(weights[0] > 0, weights[0], weights[1]))
    step = tf.linalg.matvec(steps, mix, transpose_a=True)
    return step, tf.where(goal.beta > 0, weights, goal.weights)
