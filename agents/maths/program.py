"""Functions of tensors compiled once, and called with NumPy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from agents.errors import UsageError
from agents.maths.packing import Packing
from agents.startup import without_collection


class Program:
    """One XLA program on one device. Arguments and results are nests of arrays.

    Python floats become float32 tensors, so a new value never causes a new trace. With
    `tf.config.run_functions_eagerly(True)` the function runs line by line, for debugging.
    """

    def __init__(self, function: Callable[..., Any], device: str, jit_compile: bool = True) -> None:
        self._function, self._device, self._jit_compile = function, device, jit_compile
        self._traced: dict[Any, Callable[..., Any]] = {}

    @property
    def trace_count(self) -> int:
        return len(self._traced)

    def __call__(self, *arguments: Any) -> Any:
        flat = [_as_array(item) for item in tf.nest.flatten(arguments)]
        with tf.device(self._device):
            if tf.config.functions_run_eagerly():
                tensors = tf.nest.pack_sequence_as(arguments, list(map(tf.constant, flat)))
                return tf.nest.map_structure(np.asarray, self._function(*tensors))
            shapes = tuple([array.shape for array in flat])
            if shapes not in self._traced:
                self._traced[shapes] = self._trace(arguments, flat)
            try:
                return self._traced[shapes](flat)
            except tf.errors.InvalidArgumentError as error:
                if "unsupported operations" not in error.message:
                    raise
                raise UsageError(
                    f"XLA cannot compile an operation here ({error.message[:300]}). "
                    "Set jit_compile=False."
                ) from None

    def _trace(self, arguments: Any, flat: list[np.ndarray]) -> Callable[..., Any]:
        inputs, outputs = Packing(flat), Packing([])
        structure = None

        def program(*packs: tf.Tensor) -> list[tf.Tensor]:
            nonlocal outputs, structure
            results = self._function(*tf.nest.pack_sequence_as(arguments, inputs.split(packs)))
            tensors = list(map(tf.convert_to_tensor, tf.nest.flatten(results)))
            outputs, structure = Packing(tensors), tf.nest.map_structure(lambda _: None, results)
            return outputs.join(tensors)

        compiled = tf.function(program, jit_compile=self._jit_compile, autograph=False)
        # A concrete function skips tf.function's dispatch, which costs as much as a small update.
        with without_collection():
            concrete = compiled.get_concrete_function(*map(tf.constant, inputs.join(flat)))
        arguments = None  # the first batch need not live as long as the program

        def call(flat: list[np.ndarray]) -> Any:
            packs = concrete(*map(tf.constant, inputs.join(flat)))
            results = outputs.split([np.asarray(pack.numpy()) for pack in packs])
            return tf.nest.pack_sequence_as(structure, results)

        return call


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


def _as_array(item: Any) -> np.ndarray:
    if isinstance(item, float):  # NumPy's float64 scalars too
        return np.asarray(item, np.float32)
    return np.asarray(item, np.int32 if type(item) is int else None)
