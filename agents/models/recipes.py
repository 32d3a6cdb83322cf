"""From a Keras model of built-in layers to the recipe of its NumPy form."""

import inspect
from collections.abc import Callable, Sequence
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
_CONVOLUTION = {"filters", "kernel_size", "strides", "padding", "activation", "use_bias"}
_POOL = {"pool_size", "strides"}
# Each class's operation, and the settings that it follows, or that cannot change a trained layer's
# output. Any other must be at its default.
_KNOWN: dict[type, tuple[str, set[str]]] = {
    layers.Dense: ("dense", {"units", "activation", "use_bias"}),
    layers.Conv1D: ("conv1d", _CONVOLUTION),
    layers.Conv2D: ("conv2d", _CONVOLUTION),
    layers.MaxPooling1D: ("max_pool", _POOL),
    layers.MaxPooling2D: ("max_pool", _POOL),
    layers.AveragePooling1D: ("mean_pool", _POOL),
    layers.AveragePooling2D: ("mean_pool", _POOL),
    layers.GlobalMaxPooling1D: ("global_max", set()),
    layers.GlobalMaxPooling2D: ("global_max", set()),
    layers.GlobalAveragePooling1D: ("global_mean", set()),
    layers.GlobalAveragePooling2D: ("global_mean", set()),
    layers.Add: ("add", set()),
    layers.Subtract: ("subtract", set()),
    layers.Multiply: ("multiply", set()),
    layers.Average: ("average", set()),
    layers.Dot: ("dot", {"axes"}),
    layers.Concatenate: ("concatenate", {"axis"}),
    layers.Cropping1D: ("crop", {"cropping"}),
    layers.Permute: ("permute", {"dims"}),
    layers.RepeatVector: ("repeat", {"n"}),
    layers.Flatten: ("reshape", set()),
    layers.Reshape: ("reshape", {"target_shape"}),
    layers.BatchNormalization: ("batch_norm", {"epsilon", "momentum", "synchronized"}),
    layers.LayerNormalization: ("layer_norm", {"epsilon"}),
    layers.Activation: ("activation", {"activation"}),
    layers.LeakyReLU: ("leaky", {"negative_slope"}),
    layers.ReLU: ("leaky", {"negative_slope"}),
    layers.Rescaling: ("rescale", {"scale", "offset"}),
}
# An operation's options, from its layer and the shape of its output.
_OPTIONS: dict[str, Callable[[Any, Shape], dict[str, Any]]] = {
    "conv1d": lambda x, _: {"stride": x.strides[0], "padding": x.padding},
    "conv2d": lambda x, _: {"strides": list(x.strides), "padding": x.padding},
    "max_pool": lambda x, _: {"size": list(x.pool_size), "strides": list(x.strides)},
    "mean_pool": lambda x, _: {"size": list(x.pool_size), "strides": list(x.strides)},
    "concatenate": lambda x, _: {"axis": x.axis},
    "crop": lambda x, shape: {"start": int(x.cropping[0]), "stop": int(x.cropping[0] + shape[0])},
    "permute": lambda x, _: {"axes": list(x.dims)},
    "repeat": lambda x, _: {"count": x.n},
    "reshape": lambda _, shape: {"shape": [-1 if side is None else int(side) for side in shape]},
    "batch_norm": lambda x, _: {"epsilon": x.epsilon},
    "layer_norm": lambda x, _: {"epsilon": x.epsilon},
    "leaky": lambda x, _: {"slope": float(x.negative_slope)},
    "rescale": lambda x, _: {k: np.asarray(getattr(x, k)).tolist() for k in ("scale", "offset")},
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
        if kind not in _KNOWN:
            raise NoRecipe(f"the layer {layer.name} ({kind.__name__}) is not covered")
        op, followed = _KNOWN[kind]
        _check_settings(layer, followed, rank=len(shape))
        if op == "dot" and (len(shape), tuple(np.ravel(layer.axes))) != (2, (2, 1)):
            raise NoRecipe(f"the axes of the layer {layer.name} are not covered")
        if op == "activation":
            return self._activate(layer, inputs[0])
        options = _OPTIONS[op](layer, shape) if op in _OPTIONS else {}
        output = self._add(op, inputs, options, layer.weights)
        return self._activate(layer, output) if "activation" in followed else output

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


def _check_settings(layer: Any, followed: set[str], rank: int) -> None:
    signature = inspect.signature(type(layer).__init__).parameters
    usual = {name: [parameter.default] for name, parameter in signature.items()}
    usual |= {"data_format": ["channels_last"], "axis": [-1, rank, [-1], [rank]]}
    usual |= {"dtype": ["float32"], "dilation_rate": [(1,), (1, 1)]}
    for name, value in (layer.get_config() | {"dtype": layer.dtype_policy.name}).items():
        is_free = name in followed or name.endswith(_NO_EFFECT)
        if not (is_free or value in usual.get(name, [None, False])):
            raise NoRecipe(f"{name}={value} of the layer {layer.name} is not covered")
