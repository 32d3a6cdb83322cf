"""Loops and branches inside a program, whose bodies are traced once."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def repeat(
    count: int, step: Callable[[tf.Tensor], dict[str, tf.Tensor]], stop_at: str | None = None
) -> dict[str, tf.Tensor]:
    """Run `step(0)` to `step(count - 1)` in a graph loop, and average the scalars it returns.

    A step whose scalar named `stop_at` is above zero is the last.
    """
    if tf.executing_eagerly():
        rows = [step(tf.constant(0))]
        while len(rows) < count and not (stop_at and rows[-1][stop_at] > 0):
            rows.append(step(tf.constant(len(rows))))
        return tf.nest.map_structure(lambda *values: tf.reduce_mean(values), *rows)
    step, like = _traced(step, tf.constant(0))
    names = list(like)

    def body(index: tf.Tensor, sums: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
        figures = step(index)
        sums += tf.stack([figures[name] for name in names])
        return index + 1, sums, figures[stop_at] > 0 if stop_at else tf.constant(False)

    done, sums, _ = tf.while_loop(
        lambda index, _, stopped: (index < count) & ~stopped,
        body,
        (tf.constant(0), tf.zeros(len(names)), tf.constant(False)),
        parallel_iterations=1,
    )
    return dict(zip(names, tf.unstack(sums / tf.cast(done, tf.float32)), strict=True))


def scan(advance: Callable[[Any, tf.Tensor], Any], start: Any, steps: int) -> tuple[Any, Any]:
    """Apply `advance(carry, index) -> (carry, row)` in a graph loop, and stack the rows."""
    if tf.executing_eagerly():
        rows = []
        for index in range(steps):
            start, row = advance(start, tf.constant(index))
            rows.append(row)
        return start, tf.nest.map_structure(lambda *values: tf.stack(values), *rows)
    advance, (_, like) = _traced(advance, start, tf.constant(0))
    arrays = [tf.TensorArray(x.dtype, steps, element_shape=x.shape) for x in tf.nest.flatten(like)]

    def body(index: tf.Tensor, carry: Any, arrays: list[tf.TensorArray]) -> Any:
        carry, row = advance(carry, index)
        pairs = zip(arrays, tf.nest.flatten(row), strict=True)
        return index + 1, carry, [array.write(index, value) for array, value in pairs]

    _, end, arrays = tf.while_loop(
        lambda index, *_: index < steps,
        body,
        (tf.constant(0), start, arrays),
        parallel_iterations=1,
    )
    return end, tf.nest.pack_sequence_as(like, [array.stack() for array in arrays])


def only_if(condition: tf.Tensor, step: Callable[[], Any]) -> Any:
    """What `step()` gives if the condition holds. Otherwise it does not run, and all is zero."""
    step, like = _traced(step)
    return tf.cond(
        condition, step, lambda: tf.nest.map_structure(lambda x: tf.zeros(x.shape, x.dtype), like)
    )


def _traced(function: Callable[..., Any], *examples: Any) -> tuple[Callable[..., Any], Any]:
    """The function, traced once and not run, and the shapes of what it returns."""
    traced = tf.function(function, autograph=False)
    return traced, traced.get_concrete_function(*examples).structured_outputs
