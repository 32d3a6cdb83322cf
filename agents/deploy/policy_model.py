"""policy.h5 and the exports: the actor with normalisation and scaling, in built-in layers."""

import itertools
import math
from typing import Any

import keras
import numpy as np
from gymnasium import spaces
from keras import layers

from agents.acting.actions import ActionLayout
from agents.acting.description import PolicyDescription
from agents.models.columns import columns
from agents.models.networks import forward
from agents.models.set_networks import marker_of
from agents.spaces.masks import KEY as MASK
from agents.spaces.nested import choices
from agents.spaces.normalizer import PartScaling, Scaling
from agents.spaces.observations import PREVIOUS, Leaf, ObservationLayout

_LENS, _VAST = 2.0**40, 2.0**80


def shipped_carries(policy: PolicyDescription) -> dict[str, int]:
    """The width of each carry that goes in by its name, and comes out as `next_<name>`."""
    return {name: x.shape[1] for name, x in policy.blank(0, "network", "action").items()}


def input_names(policy: PolicyDescription) -> tuple[list[str], dict[str, int]]:
    """The names of the observation's inputs, and the widths of the further ones by name."""
    task, carries = policy.task, shipped_carries(policy)
    further = ({MASK: task.actions.mask_size} if task.has_mask else {}) | carries
    names = [leaf.name for leaf in task.observations.leaves]
    for index, leaf in enumerate(task.observations.leaves):
        if leaf.name == task.mask_key == MASK and leaf.space.shape == (further[MASK],):
            del further[MASK]  # one input serves both
        elif leaf.name in (taken := {*further, *(f"next_{name}" for name in carries)}):
            while names[index] in taken or names.count(names[index]) > 1:
                names[index] += "_"
    return names, further


def _shape(leaf: Leaf, layout: ObservationLayout) -> tuple[Any, ...]:
    is_of_set = any(x is leaf for pair in layout.set_leaves for x in pair)
    return (
        (None, *leaf.space.shape[1:])
        if is_of_set and layout.sets.has_any_rows
        else leaf.space.shape
    )


class PolicyModel:
    """`model` shares the actor's weights. The statistics are weights too, set by `follow`."""

    def __init__(
        self, policy: PolicyDescription, actor: Any, scaling: Scaling, export_dtype: Any = None
    ) -> None:
        """An export takes its features in the given dtype, and has its statistics as constants."""
        observations, actions = policy.task.observations, policy.actions
        self._numbers = itertools.count()
        self._precision = (export_dtype or observations.precision).name
        self._is_export = export_dtype is not None
        self._statistics: dict[int, tuple[Any, Any]] = {}  # by part: its centre and its scale
        names, further = input_names(policy)
        inputs = {
            leaf.name: keras.Input(
                _shape(leaf, observations),
                dtype="float32" if leaf.is_image else self._precision,
                name=name,
            )
            for leaf, name in zip(observations.leaves, names, strict=True)
        }
        self.inputs = {x.name: x for x in inputs.values()}
        has_any_options = observations.sets.has_any_rows and observations.sets.chosen is not None
        further |= {MASK: None} if has_any_options and MASK in further else {}  # type: ignore[dict-item]
        self.inputs |= {name: keras.Input((size,), name=name) for name, size in further.items()}
        if observations.previous_action:
            inputs[observations.features[0].name] = self.inputs[PREVIOUS]
        images = scaling.parts[bool(observations.features) : observations.set_part(0)]
        parts = [
            self._image(inputs[leaf.name], leaf, float(image.scale))
            for leaf, image in zip(observations.images, images, strict=True)
        ]
        if observations.features:
            parts.insert(0, self._features(inputs, observations, scaling.parts[0]))
        for items, marker in observations.set_leaves:
            own, part = (inputs[items.name], marker and inputs[marker.name]), len(parts)
            parts.append(self._set(*own, part, scaling.parts[part]))
        held = [self.inputs[carry.name] for carry in policy.at("network")]
        if observations.sets.chosen is None:
            both, end, carried = forward(actor, [*parts, *held]), actions.score_size, {}
            for each in held:
                carried[f"next_{each.name}"] = columns(both, end, end := end + each.shape[1])
            scores = columns(both, 0, actions.score_size)
            if policy.task.has_mask:
                scores = actions.masked_as_layers(scores, self.inputs[MASK])
            output = actions.outputs_as_layers(scores)
        else:
            output, carried = self._choice(policy, actor, parts, held)
        for carry in policy.at("action"):
            output, carried[f"next_{carry.name}"] = carry.as_layers(self.inputs[carry.name], output)
        output = self._applied(output, actions)
        output = {"output": output, **carried} if carried else output
        given: Any = self.inputs
        if not (further or isinstance(observations.space, spaces.Dict)):
            given = list(given.values()) if observations.leaves[0].path else given["observation"]
        self.model = keras.Model(given, output, name="policy")
        self.follow(scaling)

    def follow(self, scaling: Scaling) -> None:
        """Take over the present statistics."""
        for variable, value in self.statistics(scaling):
            variable.assign(value)

    def statistics(self, scaling: Scaling) -> list[tuple[Any, np.ndarray]]:
        """The weights that hold them, with their values."""
        pairs = []
        for part, (center, scale) in self._statistics.items():
            by, size = scaling.parts[part], scale.shape[0]  # a set's marker comes last
            pairs += [(center, -by.center.ravel()[:size]), (scale, by.scale.ravel()[:size])]
        return pairs

    def _layer(self, kind: Any, *arguments: Any, **options: Any) -> Any:
        # The dot keeps these names apart from the inputs' and from Keras' own.
        return kind(*arguments, name=f"{kind.__name__.lower()}.{next(self._numbers)}", **options)

    def _image(self, x: Any, leaf: Leaf, scale: float) -> Any:
        if leaf.axes[0]:
            x = self._layer(layers.Permute, [axis + 1 for axis in leaf.axes])(x)
        if len(leaf.space.shape) != 3:
            x = self._layer(layers.Reshape, leaf.image_shape)(x)
        return self._layer(layers.Rescaling, scale)(x)

    def _features(self, inputs: dict[str, Any], layout: ObservationLayout, by: PartScaling) -> Any:
        dtype, flat = self._precision, []
        for leaf in layout.features:
            x = inputs[leaf.name]
            if len(leaf.space.shape) != 1:
                x = self._layer(layers.Reshape, (math.prod(leaf.space.shape),), dtype=dtype)(x)
            flat.append(self._one_hot(x, leaf) if leaf.is_choice else x)
        x = self._layer(layers.Concatenate, dtype=dtype)(flat) if len(flat) > 1 else flat[0]
        x = self._scaled(x, 0, by)
        return self._layer(layers.Reshape, layout.features_shape)(x)  # also makes it float32

    def _scaled(self, x: Any, part: int, by: PartScaling) -> Any:
        """Subtracting before scaling keeps the digits of features with a large offset."""
        dtype, size = self._precision, x.shape[-1]
        if self._is_export:  # LiteRT lacks the einsum below
            x = self._layer(layers.Rescaling, 1.0, -by.center.ravel()[:size], dtype=dtype)(x)
            x = self._layer(layers.Rescaling, by.scale.ravel()[:size], dtype=dtype)(x)
        else:
            each = {"kernel_initializer": "ones", "dtype": dtype, "trainable": False}
            form = ("ab,b->ab", size) if len(x.shape) == 2 else ("acb,b->acb", (None, size))
            center = self._layer(layers.EinsumDense, *form, bias_axes="b", **each)
            scale = self._layer(layers.EinsumDense, *form, **each)
            x, self._statistics[part] = scale(center(x)), (center.bias, scale.kernel)
        return self._clip(x, -limit, limit) if math.isfinite(limit := float(by.limit)) else x

    def _set(self, items: Any, marker: Any, part: int, by: PartScaling) -> Any:
        """Multiplying padding by 0 would not rid it of a NaN."""
        if marker is None:
            first = self._layer(layers.Permute, (2, 1))(self._scaled(items, part, by))
            flag = self._layer(layers.Rescaling, 1 / _VAST, 1.0)(
                self._layer(layers.Cropping1D, (0, items.shape[2] - 1))(first)
            )
            both = self._layer(layers.Concatenate, axis=1)([first, flag])
            return self._layer(layers.Permute, (2, 1))(both)
        flag, x = self._layer(layers.Reshape, (-1, 1))(marker), self._scaled(items, part, by)
        x = self._clip(x, -_VAST, _VAST)
        if self._is_export:  # tf2onnx turns any other `where` into products
            is_nan = keras.ops.isnan(x)
            spoilt = keras.ops.sqrt(-keras.ops.cast(is_nan, "float32") * flag)  # NaN in a real row
            x = keras.ops.where(is_nan, np.float32(0), x) * flag + spoilt
        else:
            # Of the built-in layers, only this one turns a NaN into 0. It does so to any value
            # under ½ too, so they pass it magnified.
            x = self._layer(layers.Rescaling, _LENS)(x)
            x = self._layer(layers.Activation, "hard_shrink")(x)
            x = self._layer(layers.Multiply)([self._layer(layers.Rescaling, 1 / _LENS)(x), flag])
        return self._layer(layers.Concatenate)([x, flag])

    def _choice(self, policy: PolicyDescription, actor: Any, parts: Any, held: Any) -> Any:
        """The scores of a set's rows and of further options, and the next memory."""
        layout, actions = policy.task.observations, policy.actions
        part = layout.set_part(layout.sets.chosen or 0)
        if held:  # the actor joins the two, and a varying width cannot be cut apart
            scores, after = keras.Model(actor.inputs, actor.layers[-1].input)([*parts, *held])
        else:
            scores = forward(actor, parts)
        absent = layers.Permute((2, 1))(layers.Rescaling(-1.0, 1.0)(marker_of(parts[part])))
        if extra := actions.mask_size - layout.shapes[part][0]:
            absent = layers.ZeroPadding1D((0, extra), data_format="channels_last")(absent)
        allowed = layers.Reshape((-1,))(layers.Rescaling(-1.0, 1.0)(absent))
        if policy.task.has_mask:
            allowed = layers.Multiply()([allowed, self.inputs[MASK]])
        carried = {f"next_{each.name}": after for each in held}
        return actions.masked_as_layers(scores, allowed), carried

    def _one_hot(self, x: Any, leaf: Leaf) -> Any:
        """min(relu(1 + x − k), relu(1 − x + k)) is 1 for the option k = x, and 0 for the others."""
        start, counts = choices(leaf.space)
        owner = np.repeat(np.eye(len(counts)), counts, axis=1)
        options = np.concatenate(list(map(np.arange, start, start + counts)))
        sides = []
        for sign in (1, -1):
            side = self._layer(
                layers.Dense, len(options), "relu", dtype=self._precision, trainable=False
            )
            sides.append(side(x))
            side.set_weights([sign * owner, 1 - sign * options])
        return self._layer(layers.Minimum, dtype=self._precision)(sides)

    def _applied(self, outputs: Any, layout: ActionLayout) -> Any:
        if not len(layout.continuous_columns):
            return outputs
        scale, shift, low, high = layout.output_bounds().tolist()
        x = self._clip(self._layer(layers.Rescaling, scale, shift)(outputs), low, high)
        if isinstance(layout.space, spaces.Box) and len(layout.space.shape) != 1:
            x = self._layer(layers.Reshape, layout.space.shape)(x)
        return x

    def _clip(self, x: Any, low: Any, high: Any) -> Any:
        """Exact, where a shifted ReLU would round: `Rescaling(0, c)` is the constant c."""
        if self._is_export:  # LiteRT folds that constant to the wrong shape
            x = keras.ops.maximum(keras.ops.cast(x, "float32"), np.float32(low))
            return keras.ops.minimum(x, np.float32(high))
        floor, ceiling = (self._layer(layers.Rescaling, 0.0, c)(x) for c in (low, high))
        return self._layer(layers.Minimum)([self._layer(layers.Maximum)([x, floor]), ceiling])
