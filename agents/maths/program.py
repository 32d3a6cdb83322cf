"""Functions of tensors compiled once, and called with NumPy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from agents.errors import UsageError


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
        with tf.device(self._device):
            flat = [tf.convert_to_tensor(item) for item in tf.nest.flatten(arguments)]
            try:
                results = self._trace(arguments, flat)(*flat)
            except tf.errors.InvalidArgumentError as error:
                if "unsupported operations" not in error.message:
                    raise
                raise UsageError(
                    f"XLA cannot compile an operation here ({error.message[:300]}). "
                    "Set jit_compile=False."
                ) from None
        return tf.nest.map_structure(lambda tensor: np.asarray(tensor.numpy()), results)

    def _trace(self, arguments: Any, flat: list[tf.Tensor]) -> Callable[..., Any]:
        shapes = tuple(tuple(tensor.shape) for tensor in flat)
        if shapes in self._traced and not tf.config.functions_run_eagerly():
            return self._traced[shapes]
        structure = tf.nest.map_structure(lambda _: None, arguments)

        def program(*tensors: tf.Tensor) -> Any:
            return self._function(*tf.nest.pack_sequence_as(structure, tensors))

        if tf.config.functions_run_eagerly():
            return program
        compiled = tf.function(program, jit_compile=self._jit_compile, autograph=False)
        # A concrete function skips tf.function's dispatch, which costs as much as a small update.
        self._traced[shapes] = compiled.get_concrete_function(*flat)
        return self._traced[shapes]


def repeat(
    count: int,
    step: Callable[[tf.Tensor], dict[str, tf.Tensor]],
    names: tuple[str, ...],
    go_on: Callable[[dict[str, tf.Tensor]], tf.Tensor] | None = None,
) -> dict[str, tf.Tensor]:
    """Run `step(0)` to `step(count - 1)` in a graph loop, and average the scalars it returns.

    `names` are those scalars. If `go_on` is false for a step's scalars, that step is the last.
    """

    def body(index: tf.Tensor, sums: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
        figures = step(index)
        sums += tf.stack([figures[name] for name in names])
        return index + 1, sums, go_on(figures) if go_on else tf.constant(True)

    done, sums, _ = tf.while_loop(
        lambda index, _, going: (index < count) & going,
        body,
        (0, tf.zeros(len(names)), True),
        parallel_iterations=1,
    )
    means = sums / tf.cast(tf.maximum(done, 1), tf.float32)
    return dict(zip(names, tf.unstack(means), strict=True))
