"""LBPO's budget, barrier and step (arXiv 2103.09230). Its loss is −Q − β Σ log(ε − ΔQc)."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from agents.maths.constrained_step import best_weights, subspace
from agents.maths.trust_region import Product


class Goal(NamedTuple):
    """What one update is after."""

    weights: Any  # (u, *w): it descends −u Q + Σ w Qc
    budget: Any  # each cost's ε
    beta: Any  # above zero, the barrier's own minimum decides, and `weights` do not
    is_over: Any = False  # the costs that it then lowers as far as it can
    reach: Any = 2.0  # of the fall that the trust region allows, the most to ask of any other


def budget(spare: Any, length: float, scale: float | None = None) -> Any:
    """ε = k (d − J): how far the mean of Qc may rise in one update.

    A rise of ε at each of T steps adds about T ε to J. By default a step may spend half of what
    is spare, and must give back all that is lacking.
    """
    return np.minimum(spare / 2, spare) / length if scale is None else scale * spare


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
    """The step for the gradients `[1 + C, P]` of Q and each Qc, and the (u, *w) that it follows."""
    space = subspace(gradients, product, max_kl, iterations)
    falls = tf.cast(tf.norm(space.slopes[1:], axis=1), tf.float32)
    budgets = tf.where(goal.is_over, -float("inf"), tf.maximum(goal.budget, -goal.reach * falls))
    solved = best_weights(space, budgets, goal.beta)
    weights = tf.where(goal.beta > 0, solved, tf.cast(goal.weights, tf.float64))
    return space.step(weights), tf.cast(weights, tf.float32)
