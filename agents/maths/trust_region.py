"""The natural-gradient step and its line search (arXiv 1502.05477), over flat vectors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

Product = Callable[[tf.Tensor], tf.Tensor]


class NaturalStep(NamedTuple):
    step: tf.Tensor  # zero unless usable
    expected_gain: tf.Tensor  # gradient · step
    residual: tf.Tensor  # of the solve, relative to the gradient's norm
    usable: tf.Tensor  # the gradient is finite and not zero, and the curvature is positive


def flatten(tensors: Sequence[Any]) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


def unflatten(flat: tf.Tensor, like: Sequence[Any]) -> list[tf.Tensor]:
    pieces = tf.split(flat, [tf.TensorShape(item.shape).num_elements() for item in like])
    return [tf.reshape(piece, item.shape) for piece, item in zip(pieces, like, strict=True)]


def assign(variables: Sequence[Any], flat: tf.Tensor) -> None:
    for variable, value in zip(variables, unflatten(flat, variables), strict=True):
        variable.assign(value)


def flat_gradient(tape: tf.GradientTape, target: tf.Tensor, variables: Sequence[Any]) -> tf.Tensor:
    return flatten(tape.gradient(target, variables, unconnected_gradients="zero"))


def fisher_product(
    kl: Callable[[], tf.Tensor], variables: Sequence[Any], damping: float
) -> Product:
    """v ↦ (F + damping I) v, where F is the Hessian of `kl()` at the variables' present values."""
    # The forward and first backward passes are recorded once, and serve every product.
    with tf.GradientTape(persistent=True) as outer:
        with tf.GradientTape() as inner:
            divergence = kl()
        slopes = inner.gradient(divergence, variables, unconnected_gradients="zero")
        slopes = [tf.convert_to_tensor(slope) for slope in slopes]

    def product(vector: tf.Tensor) -> tf.Tensor:
        pieces = outer.gradient(
            slopes, variables, unflatten(vector, variables), unconnected_gradients="zero"
        )
        return flatten(pieces) + damping * vector

    return product


def factored_fisher_product(
    outputs: Callable[[], Any],
    kl: Callable[..., tf.Tensor],
    variables: Sequence[Any],
    damping: float,
) -> Product:
    """The `fisher_product` of `kl(*outputs())` as Jᵀ H J v, with J the outputs' Jacobian.

    The KL must be at its minimum. The terms left out are then zero, and a third of the work.
    """
    zero = {"unconnected_gradients": "zero"}
    with tf.GradientTape(persistent=True) as outer:
        with tf.GradientTape(persistent=True) as inner:
            values = outputs()
            divergence = kl(*values)
        pulls = inner.gradient(divergence, values, **zero)
        slopes = [tf.convert_to_tensor(x) for x in inner.gradient(values, variables, pulls, **zero)]

    def product(vector: tf.Tensor) -> tf.Tensor:
        # The slopes are Jᵀ pulls, so their gradient by the pulls multiplies by J.
        shifts = outer.gradient(slopes, pulls, unflatten(vector, variables), **zero)
        return flatten(outer.gradient(pulls, variables, shifts, **zero)) + damping * vector

    return product


def conjugate_gradient(
    product: Product, target: tf.Tensor, iterations: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """x with product(x) ≈ target, and the residual target − product(x)."""
    tolerance = 1e-12 * _dot(target, target)

    def body(index: tf.Tensor, x: tf.Tensor, residual: tf.Tensor, direction: tf.Tensor) -> Any:
        image, before = product(direction), _dot(residual, residual)
        length = before / _dot(direction, image)
        residual -= length * image
        next_direction = residual + _dot(residual, residual) / before * direction
        return index + 1, x + length * direction, residual, next_direction

    _, x, residual, _ = tf.while_loop(
        lambda index, _, residual, __: (
            (index < iterations) & (_dot(residual, residual) > tolerance)
        ),
        body,
        (0, tf.zeros_like(target), target, target),
    )
    return x, residual


def natural_step(
    gradient: tf.Tensor, product: Product, max_kl: tf.Tensor, iterations: int
) -> NaturalStep:
    """sqrt(2 max_kl / xᵀFx) x with F x = gradient: the best step inside the quadratic KL bound."""
    # The step does not depend on the gradient's size, and a unit vector cannot underflow.
    unit = tf.math.divide_no_nan(gradient, tf.reduce_max(tf.abs(gradient)))
    x, residual = conjugate_gradient(product, unit, iterations)
    curvature = _dot(x, unit - residual)  # xᵀFx with the damping, and no further product
    step = tf.sqrt(2 * max_kl / curvature) * x
    usable = (curvature > 0) & tf.reduce_all(tf.math.is_finite(step))
    relative = tf.math.divide_no_nan(tf.norm(residual), tf.norm(unit))
    return NaturalStep(
        step=tf.where(usable, step, 0.0),
        expected_gain=tf.where(usable, _dot(gradient, step), 0.0),
        residual=tf.where(tf.math.is_finite(relative), relative, 1.0),
        usable=usable,
    )


def line_search(
    variables: Sequence[Any],
    step: tf.Tensor,
    accepts: Callable[[tf.Tensor], tf.Tensor],
    tries: int,
) -> tf.Tensor:
    """Move the variables by step × 1, ½, ... until `accepts(fraction)`, and return the fraction.

    If none of `tries` is accepted, the variables get their old values exactly, and 0 is returned.
    """
    start = flatten(variables)

    def body(index: tf.Tensor, fraction: tf.Tensor, _: tf.Tensor) -> Any:
        fraction /= 2
        assign(variables, start + fraction * step)
        return index + 1, fraction, accepts(fraction)

    _, fraction, accepted = tf.while_loop(
        lambda index, _, accepted: (index < tries) & ~accepted,
        body,
        (0, tf.constant(2.0, step.dtype), tf.constant(False)),
        parallel_iterations=1,
    )
    assign(variables, tf.where(accepted, flatten(variables), start))
    return tf.where(accepted, fraction, 0.0)


def _dot(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(first * second)
