"""`dict_encoder_model`: from an observation's parts back to one input for each of its keys."""

import math
from typing import Any

import keras
from gymnasium import spaces
from keras import layers

from agents.errors import UsageError
from agents.models.set_networks import items_of, marker_of
from agents.spaces.observations import Leaf, ObservationLayout


def dict_encoder(builder: Any, layout: ObservationLayout) -> keras.Model:
    """Parts ↦ the features of the user's model. Only built-in layers lie in between."""
    inputs = [keras.Input(shape) for shape in layout.shapes]
    values = dict(zip(map(_key, layout.images), inputs[bool(layout.features) :], strict=False))
    for part, (items, marker) in zip(inputs[layout.set_part(0) :], layout.set_leaves, strict=True):
        values[_key(items)] = items_of(part)
        if marker:
            values[_key(marker)] = layers.Reshape(marker.space.shape)(marker_of(part))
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
    markers = {marker.path for _, marker in layout.set_leaves if marker}
    return {_key(x): _shape(x, x.path in markers) for x in [*layout.leaves, *layout.features]}


def _key(leaf: Leaf) -> str:
    """The Dict's own key. Deeper ones are joined, as in the exports."""
    return leaf.path[0] if len(leaf.path) == 1 and isinstance(leaf.path[0], str) else leaf.name


def _shape(leaf: Leaf, is_marker: bool = False) -> tuple[int, ...]:
    if leaf.is_image:
        return leaf.image_shape
    if leaf.is_choice and not is_marker:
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
