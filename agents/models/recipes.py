"""From a Keras model of built-in layers to the recipe of its NumPy form."""

import inspect
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from agents.models.builders import Shape
from agents.models.h5_writer import stored_variables
from agents.models.networks import forward
from agents.models.numpy_network import ACTIVATIONS, NumpyNetwork, Recipe

_INERT = (
    layers.Dropout,
    layers.GaussianDropout,
    layers.GaussianNoise,
    layers.AlphaDropout,
    layers.SpatialDropout1D,
    layers.SpatialDropout2D,
    layers.Identity,
)
_WITHOUT_OPTIONS = {
    layers.Add: "add",
    layers.Subtract: "subtract",
    layers.Multiply: "multiply",
    layers.Average: "average",
    **dict.fromkeys((layers.GlobalMaxPooling1D, layers.GlobalMaxPooling2D), "global_max"),
    **dict.fromkeys((layers.GlobalAveragePooling1D, layers.GlobalAveragePooling2D), "global_mean"),
}
_POOLS = {
    **dict.fromkeys((layers.MaxPooling1D, layers.MaxPooling2D), "max_pool"),
    **dict.fromkeys((layers.AveragePooling1D, layers.AveragePooling2D), "mean_pool"),
}
_CONVOLUTION = {"filters", "kernel_size", "strides", "padding", "activation", "use_bias"}
# The settings that the NumPy form follows, or that cannot change a trained layer's output. Any
# other must be at its default.
_KNOWN: dict[type, set[str]] = {
    layers.Dense: {"units", "activation", "use_bias"},
    layers.Conv1D: _CONVOLUTION,
    layers.Conv2D: _CONVOLUTION,
    **{kind: {"pool_size", "strides"} for kind in _POOLS},
    **{kind: set() for kind in _WITHOUT_OPTIONS},
    layers.Cropping1D: {"cropping"},
    layers.Permute: {"dims"},
    layers.RepeatVector: {"n"},
    layers.Flatten: set(),
    layers.Reshape: {"target_shape"},
    layers.BatchNormalization: {"epsilon", "momentum", "synchronized"},
    layers.LayerNormalization: {"epsilon"},
    layers.Activation: {"activation"},
    layers.LeakyReLU: {"negative_slope"},
    layers.ReLU: {"negative_slope"},
    layers.Rescaling: {"scale", "offset"},
    layers.Concatenate: {"axis"},
}
_NO_EFFECT = ("name", "trainable", "_initializer", "_regularizer", "_constraint")


class NoRecipe(Exception):
    """The model has no NumPy form. The message says why."""


def recipe_of(model: keras.Model, shapes: Sequence[Shape]) -> Recipe:
    """The model's recipe, checked against Keras on random inputs."""
    variables = stored_variables(model)
    walk = _Walk(variables, len(shapes))
    walk.through(model, list(range(len(shapes))))
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=(4, *shape)).astype(np.float32) for shape in shapes]
    expected = np.asarray(forward(model, [tf.constant(part) for part in inputs]))
    try:
        found = NumpyNetwork(walk.recipe, [variable.numpy() for variable in variables])(inputs)
    except (ValueError, TypeError):
        found = np.empty(0)
    # Loose enough for a GPU's TF32 products.
    tolerance = 5e-3 * np.abs(expected).max()
    if found.shape != expected.shape or not np.abs(found - expected).max() <= tolerance:
        raise NoRecipe("a layer's options are not covered")
    return walk.recipe


class _Walk:
    """Follows a model's tensors from its output back to its inputs."""

    def __init__(self, variables: list[Any], input_count: int) -> None:
        self.recipe: Recipe = []
        self._numbers = {id(variable): index for index, variable in enumerate(variables)}
        self._input_count = input_count

    def through(self, model: keras.Model, sources: list[int]) -> int:
        """Add a model's operations, and return the number of its output value."""
        if type(model).__name__ not in ("Functional", "Sequential"):
            raise NoRecipe(f"{type(model).__name__} is a subclassed model")
        known = {id(tensor): source for tensor, source in zip(model.inputs, sources, strict=True)}

        def value_of(tensor: Any) -> int:
            if id(tensor) not in known:
                layer, node, _ = tensor._keras_history
                inputs = [value_of(x) for x in layer._inbound_nodes[node].input_tensors]
                known[id(tensor)] = self._layer(layer, inputs, tensor.shape[1:])
            return known[id(tensor)]

        return value_of(model.outputs[0])

    def _layer(self, layer: Any, inputs: list[int], shape: Shape) -> int:
        kind = type(layer)
        if isinstance(layer, keras.Model):
            return self.through(layer, inputs)
        if kind in _INERT:
            return inputs[0]
        _check_settings(layer, rank=len(shape))
        if kind is layers.Activation:
            return self._activate(layer, inputs[0])
        operation, options = _translate(layer, shape)
        output = self._add(operation, inputs, options, layer.weights)
        return self._activate(layer, output) if "activation" in _KNOWN[kind] else output

    def _activate(self, layer: Any, source: int) -> int:
        if layer.activation is keras.activations.linear:
            return source
        for name in ACTIVATIONS:
            if layer.activation is getattr(keras.activations, name):
                return self._add("activation", [source], {"name": name})
        raise NoRecipe(f"the activation of {layer.name} is not covered")

    def _add(self, op: str, inputs: list[int], options: Any, weights: Sequence[Any] = ()) -> int:
        numbers = [self._numbers[id(variable)] for variable in weights]
        self.recipe.append({"op": op, "inputs": inputs, "weights": numbers, "options": options})
        return self._input_count + len(self.recipe) - 1


def _check_settings(layer: Any, rank: int) -> None:
    kind = type(layer)
    if kind not in _KNOWN:
        raise NoRecipe(f"the layer {layer.name} ({kind.__name__}) is not covered")
    signature = inspect.signature(kind.__init__).parameters
    usual = {name: [parameter.default] for name, parameter in signature.items()}
    usual |= {"data_format": ["channels_last"], "axis": [-1, rank, [-1], [rank]]}
    usual |= {"dtype": ["float32"], "dilation_rate": [(1,), (1, 1)]}
    for name, value in (layer.get_config() | {"dtype": layer.dtype_policy.name}).items():
        is_free = name in _KNOWN[kind] or name.endswith(_NO_EFFECT)
        if not (is_free or value in usual.get(name, [None, False])):
            raise NoRecipe(f"{name}={value} of the layer {layer.name} is not covered")


def _translate(layer: Any, shape: Shape) -> tuple[str, dict[str, Any]]:
    """The operation and options for a layer of exactly a built-in class."""
    kind = type(layer)
    if kind is layers.Dense:
        return "dense", {}
    if kind is layers.Conv2D:
        return "conv2d", {"strides": list(layer.strides), "padding": layer.padding}
    if kind is layers.Conv1D:
        return "conv1d", {"stride": layer.strides[0], "padding": layer.padding}
    if kind is layers.Cropping1D:
        return "crop", {"start": int(layer.cropping[0]), "stop": int(layer.cropping[0] + shape[0])}
    if kind is layers.Permute:
        return "permute", {"axes": list(layer.dims)}
    if kind is layers.RepeatVector:
        return "repeat", {"count": layer.n}
    if kind in _POOLS:
        return _POOLS[kind], {"size": list(layer.pool_size), "strides": list(layer.strides)}
    if kind in (layers.Flatten, layers.Reshape):
        return "reshape", {"shape": list(map(int, shape))}
    if kind is layers.BatchNormalization:
        return "batch_norm", {"epsilon": layer.epsilon}
    if kind is layers.LayerNormalization:
        return "layer_norm", {"epsilon": layer.epsilon}
    if kind in (layers.LeakyReLU, layers.ReLU):
        return "leaky", {"slope": float(layer.negative_slope)}
    if kind is layers.Rescaling:
        scale, offset = np.asarray(layer.scale).tolist(), np.asarray(layer.offset).tolist()
        return "rescale", {"scale": scale, "offset": offset}
    if kind is layers.Concatenate:
        return "concatenate", {"axis": layer.axis}
    return _WITHOUT_OPTIONS[kind], {}
