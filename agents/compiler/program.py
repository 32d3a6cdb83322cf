"""Functions of tensors compiled once, and called with NumPy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from agents.compiler.packing import Packing, nesting
from agents.compiler.sharing import shared
from agents.errors import UsageError
from agents.system.startup import without_collection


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
        with without_collection():
            concrete = compiled.get_concrete_function(*map(tf.constant, inputs.join(flat)))
        captured = concrete.captured_inputs
        if self._jit_compile:
            inputs_like = tuple((tuple(x.shape), x.dtype) for x in concrete.inputs)
            concrete = shared(concrete, (self._device, inputs_like))
        arguments = None  # the first batch need not live as long as the program
        nested = nesting(structure)

        def call(flat: list[np.ndarray]) -> Any:
            # This skips tf.function's dispatch, which costs as much as a small update.
            packs = concrete.inference_fn.call_flat(*map(tf.constant, inputs.join(flat)), *captured)
            return nested(outputs.split([np.asarray(pack.numpy()) for pack in packs]))

        return call


def _as_array(item: Any) -> np.ndarray:
    if isinstance(item, float):  # NumPy's float64 scalars too
        return np.asarray(item, np.float32)
    return np.asarray(item, np.int32 if type(item) is int else None)
