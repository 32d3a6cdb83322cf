"""`dict_encoder_model`: from an observation's parts back to one input for each of its keys."""

import math
from typing import Any

import keras
from gymnasium import spaces
from keras import layers

from agents.errors import UsageError
from agents.spaces.observations import Leaf, ObservationLayout


def dict_encoder(builder: Any, layout: ObservationLayout) -> keras.Model:
    """Parts ↦ the features of the user's model. Only built-in layers lie in between."""
    inputs = [keras.Input(shape) for shape in layout.shapes]
    values = dict(zip(map(_key, layout.images), inputs[bool(layout.features) :], strict=True))
    total, start = math.prod(layout.features_shape), 0
    column = layers.Reshape((total, 1))(inputs[0]) if layout.features else None
    for leaf in layout.features:
        own = layers.Cropping1D((start, total - start - leaf.width))(column)
        values[_key(leaf)], start = layers.Reshape(_shape(leaf))(own), start + leaf.width
    model = builder(shapes_by_key(layout))
    if not isinstance(model, keras.Model):
        raise TypeError(f"it returned a {type(model).__name__}")
    return keras.Model(inputs[0] if len(inputs) == 1 else inputs, _applied(model, values))


def shapes_by_key(layout: ObservationLayout) -> dict[str, tuple[int, ...]]:
    if not isinstance(layout.space, spaces.Dict | spaces.Tuple):
        raise UsageError(
            f"dict_encoder_model needs a Dict observation, not {layout.space}. Use encoder_model."
        )
    return {_key(leaf): _shape(leaf) for leaf in [*layout.leaves, *layout.features]}


def _key(leaf: Leaf) -> str:
    """The Dict's own key. Deeper ones are joined, as in the exports."""
    return leaf.path[0] if len(leaf.path) == 1 and isinstance(leaf.path[0], str) else leaf.name


def _shape(leaf: Leaf) -> tuple[int, ...]:
    if leaf.is_image:
        return leaf.image_shape
    if leaf.is_choice:
        return (leaf.space.shape[0], leaf.frame.width) if leaf.frame else (leaf.width,)
    return tuple(map(int, leaf.space.shape)) or (1,)


def _applied(model: Any, values: dict[str, Any]) -> Any:
    if type(model).__name__ != "Functional":
        return model(values)
    own = model.input if isinstance(model.input, dict) else {x.name: x for x in model.inputs}
    if len(model.inputs) == len(values) == 1:
        own = dict(zip(values, model.inputs, strict=True))
    if not own.keys() <= values.keys():
        raise TypeError(f"its inputs are named {list(own)}, and not after the keys")
    # Keras cannot read back an h5 file whose inner model takes a dict.
    tensors, given = list(own.values()), [values[name] for name in own]
    if len(given) == 1:
        return keras.Model(tensors[0], model.output)(given[0])
    return keras.Model(tensors, model.output)(given)
