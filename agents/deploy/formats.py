"""The formats of exports: how each is written, and how its own runtime runs it."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

Batch = dict[str, np.ndarray]
Runner = Callable[[Batch], Batch]

ONNX_OPSET = 17
_CALLS_PYTHON = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


@dataclass(frozen=True)
class Graph:
    """A function from named tensors to one or to a dict, and the layer that holds its weights."""

    function: Callable[..., Any]
    inputs: list[tf.TensorSpec]
    layer: keras.Layer

    @property
    def output_name(self) -> str:
        name = "output"
        while any(spec.name == name for spec in self.inputs):
            name += "_"
        return name

    def named(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        found = self.function(*inputs)
        found = dict(found) if isinstance(found, dict) else {"output": found}
        return {self.output_name: found.pop("output"), **found}


@dataclass(frozen=True)
class Format:
    title: str
    write: Callable[[Graph, Path], None]
    open: Callable[[Path], Runner]
    has_float64: bool = True


def _write_saved_model(graph: Graph, path: Path) -> None:
    def serve(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        output = graph.named(*inputs)
        # Such a model would load and run here, and in no other process.
        if _CALLS_PYTHON & {op.type for op in tf.compat.v1.get_default_graph().get_operations()}:
            raise ValueError("It calls back into Python.")
        return output

    archive = keras.export.ExportArchive()
    archive.track(graph.layer)
    archive.add_endpoint("serve", serve, graph.inputs)
    archive.write_out(str(path), verbose=False)


def _open_saved_model(path: Path) -> Runner:
    model = tf.saved_model.load(str(path))

    def run(batch: Batch) -> Batch:
        tensors = {name: tf.constant(x) for name, x in batch.items()}
        outputs = model.signatures["serving_default"](**tensors)
        return {name: x.numpy() for name, x in outputs.items()}

    return run


def _write_litert(graph: Graph, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _write_saved_model(graph, Path(folder))
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, ["serving_default"])
        path.write_bytes(converter.convert())


def _open_litert(path: Path) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_content=path.read_bytes()).get_signature_runner()
    return lambda batch: runner(**batch)


def _write_onnx(graph: Graph, path: Path) -> None:
    import tf2onnx

    function = tf.function(graph.named, autograph=False)
    model, _ = tf2onnx.convert.from_function(function, graph.inputs, opset=ONNX_OPSET)
    _embed_constants(model.graph, function.get_concrete_function(*graph.inputs).graph)
    _replace_erfc(model.graph)
    model.graph.output.sort(key=lambda value: value.name != graph.output_name)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    path.write_bytes(model.SerializeToString())


def _embed_constants(graph: Any, traced: tf.Graph) -> None:
    """tf2onnx makes an input of each tensor that a layer keeps, such as `Normalization`'s mean."""
    from onnx.numpy_helper import from_array

    kept = {placeholder.name: value for value, placeholder in traced.captures}
    for extra in [x for x in graph.input if x.name in kept]:
        graph.initializer.append(from_array(np.asarray(kept[extra.name]), extra.name))
        graph.input.remove(extra)


def _replace_erfc(graph: Any) -> None:
    """GELU uses erfc, which ONNX lacks. It is 1 − erf."""
    from onnx.helper import make_node

    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Erfc":
            result, erf, one = node.output[0], f"{node.name}/erf", f"{node.name}/one"
            node.op_type, node.output[0] = "Erf", erf
            graph.node.insert(index + 1, make_node("Constant", [], [one], value_float=1.0))
            graph.node.insert(index + 2, make_node("Sub", [one, erf], [result]))


def _open_onnx(path: Path) -> Runner:
    import onnxruntime

    session = onnxruntime.InferenceSession(path.read_bytes(), providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda batch: dict(zip(names, session.run(None, batch), strict=True))


FORMATS = {
    "onnx": Format("ONNX", _write_onnx, _open_onnx),
    "litert": Format("LiteRT", _write_litert, _open_litert, has_float64=False),
    "savedmodel": Format("SavedModel", _write_saved_model, _open_saved_model),
}
