"""Functions of tensors compiled once, and called with NumPy arrays."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

from agents.compiler.packing import Packing, nesting
from agents.compiler.sharing import shared
from agents.compiler.stages import staging
from agents.errors import UsageError
from agents.system.startup import without_collection


class Program:
    """One XLA program on one device, or one for each `stage`. Arguments and results are nests.

    Python floats become float32 tensors, so a new value never causes a new trace. With
    `tf.config.run_functions_eagerly(True)` the function runs line by line, for debugging.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        device: str,
        jit_compile: bool = True,
        in_stages: bool = False,
    ) -> None:
        self.function, self.jit_compile, self.in_stages = function, jit_compile, in_stages
        self._device = device
        self._traced: dict[Any, Callable[..., Any]] = {}

    @property
    def trace_count(self) -> int:
        return len(self._traced)

    def __call__(self, *arguments: Any) -> Any:
        flat = flat_arrays(arguments)
        with tf.device(self._device), naming_what_xla_lacks():
            if tf.config.functions_run_eagerly():
                tensors = tf.nest.pack_sequence_as(arguments, list(map(tf.constant, flat)))
                return tf.nest.map_structure(np.asarray, self.function(*tensors))
            shapes = tuple([array.shape for array in flat])
            if shapes not in self._traced:
                self._traced[shapes] = self._trace(arguments, flat)
            return self._traced[shapes](flat)

    def _trace(self, arguments: Any, flat: list[np.ndarray]) -> Callable[..., Any]:
        inputs, outputs = Packing(flat), Packing([])
        structure = None

        def program(*packs: tf.Tensor) -> list[tf.Tensor]:
            nonlocal outputs, structure
            results = self.function(*tf.nest.pack_sequence_as(arguments, inputs.split(packs)))
            tensors = list(map(tf.convert_to_tensor, tf.nest.flatten(results)))
            outputs, structure = Packing(tensors), tf.nest.map_structure(lambda _: None, results)
            return outputs.join(tensors)

        specs = [tf.TensorSpec(x.shape, x.dtype) for x in inputs.join(flat)]
        run = compiled(program, specs, self._device, self.jit_compile, self.in_stages)
        arguments = None  # the first batch need not live as long as the program
        nested = nesting(structure)
        return lambda flat: nested(outputs.split(run(inputs.join(flat))))


def compiled(
    function: Callable[..., Any], specs: Sequence[Any], device: str, uses_xla: bool, in_stages: bool
) -> Callable[[Sequence[np.ndarray]], list[np.ndarray]]:
    """A function from tensors to a list of tensors, traced now."""
    whole = tf.function(function, jit_compile=uses_xla and not in_stages, autograph=False)
    with without_collection(), staging(uses_xla and in_stages):
        concrete = whole.get_concrete_function(*specs)
    captured = concrete.captured_inputs
    if uses_xla:
        concrete = shared(
            concrete, (device, tuple((tuple(x.shape), x.dtype) for x in concrete.inputs))
        )

    def run(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        # This skips tf.function's dispatch, which costs as much as a small update.
        with _without_grappler() if uses_xla and in_stages else nullcontext():
            results = concrete.inference_fn.call_flat(*map(tf.constant, arrays), *captured)
        return [np.asarray(result.numpy()) for result in results]

    return run


@contextmanager
def _without_grappler() -> Iterator[None]:
    """In this thread. It finds nothing to do between stages, and takes a tenth of the start-up."""
    ours, before = context.context(), context.context().function_call_options
    ours.function_call_options = _plain_options()
    try:
        yield
    finally:
        ours.function_call_options = before


@cache
def _plain_options() -> Any:
    config = context.context().config
    config.allow_soft_placement = True
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return context.FunctionCallOptions(config_proto=config)


@contextmanager
def naming_what_xla_lacks() -> Iterator[None]:
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        if "unsupported operations" not in error.message:
            raise
        raise UsageError(
            f"XLA cannot compile an operation here ({error.message[:300]}). Set jit_compile=False."
        ) from None


def flat_arrays(nest: Any) -> list[np.ndarray]:
    return [_as_array(item) for item in tf.nest.flatten(nest)]


def _as_array(item: Any) -> np.ndarray:
    if isinstance(item, float):  # NumPy's float64 scalars too
        return np.asarray(item, np.float32)
    return np.asarray(item, np.int32 if type(item) is int else None)
