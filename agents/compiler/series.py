"""A staged function, run for any number of rows in one call."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from agents.compiler.packing import Packing, nesting
from agents.compiler.program import compiled, flat_arrays, naming_what_xla_lacks


class Series:
    """`step(carry, row) -> (carry, result, goes_on)` for each row, with no return to Python.

    The loop is TensorFlow's and the stages are XLA's, so the number of rows changes no bit. All
    calls must have carries and rows of the first one's shapes.
    """

    def __init__(self, step: Callable[[Any, Any], tuple[Any, Any, Any]], device: str) -> None:
        self._step, self._device = step, device
        self._run: Callable[..., Any] | None = None

    def trace(self, carry: Any, row: Any) -> None:
        if self._run or tf.config.functions_run_eagerly():
            return
        self._carry, self._row = Packing(flat_arrays(carry)), Packing(flat_arrays(row))
        self._nest_carry, nest_row = nesting(carry), nesting(row)
        first = [tf.TensorSpec(x.shape, x.dtype) for x in self._carry.join(flat_arrays(carry))]
        rows = [tf.TensorSpec((None, *x.shape), x.dtype) for x in self._row.join(flat_arrays(row))]

        def packed_step(carry: Any, row: Any) -> Any:
            arguments = self._nest_carry(self._carry.split(carry)), nest_row(self._row.split(row))
            carry, result, goes_on = self._step(*arguments)
            found = list(map(tf.convert_to_tensor, tf.nest.flatten(result)))
            self._result, self._nest_result = Packing(found), nesting(result)
            return self._carry.join(tf.nest.flatten(carry)), self._result.join(found), goes_on

        def series(*packs: tf.Tensor) -> list[tf.Tensor]:
            carry, rows = list(packs[: len(first)]), packs[len(first) :]
            step, count = tf.function(packed_step, autograph=False), tf.shape(rows[0])[0]
            like = step.get_concrete_function(carry, [x[0] for x in rows]).structured_outputs[1]

            def body(index: tf.Tensor, _: Any, carry: Any, arrays: Any) -> Any:
                carry, result, goes_on = step(carry, [x[index] for x in rows])
                arrays = [array.write(index, x) for array, x in zip(arrays, result, strict=True)]
                return index + 1, goes_on, carry, arrays

            arrays = [tf.TensorArray(x.dtype, count, element_shape=x.shape) for x in like]
            done, _, carry, arrays = tf.while_loop(
                lambda index, goes_on, *_: goes_on & (index < count),
                body,
                (0, True, carry, arrays),
                parallel_iterations=1,
            )
            return [*carry, *(array.gather(tf.range(done)) for array in arrays)]

        with tf.device(self._device):
            self._run = compiled(series, [*first, *rows], self._device, True, True)

    def __call__(self, carry: Any, rows: Sequence[Any]) -> tuple[Any, list[Any]]:
        """The last carry, and the results up to the first one that does not go on."""
        self.trace(carry, rows[0])
        with tf.device(self._device), naming_what_xla_lacks():
            if tf.config.functions_run_eagerly():
                return self._line_by_line(carry, rows)
            assert self._run
            first = self._carry.join(flat_arrays(carry))
            stacked = map(
                np.array, zip(*(self._row.join(flat_arrays(x)) for x in rows), strict=True)
            )
            packs = self._run([*first, *stacked])
        results = map(self._result.split, zip(*packs[len(first) :], strict=True))
        last = self._nest_carry(self._carry.split(packs[: len(first)]))
        return last, list(map(self._nest_result, results))

    def _line_by_line(self, carry: Any, rows: Sequence[Any]) -> tuple[Any, list[Any]]:
        results = []
        for row in rows:
            tensors = list(map(tf.constant, flat_arrays((carry, row))))
            found = self._step(*tf.nest.pack_sequence_as((carry, row), tensors))
            carry, result, goes_on = tf.nest.map_structure(np.asarray, found)
            results.append(result)
            if not goes_on:
                break
        return carry, results
