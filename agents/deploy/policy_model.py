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
from agents.spaces.masks import KEY as MASK
from agents.spaces.nested import choices
from agents.spaces.normalizer import PartScaling, Scaling
from agents.spaces.observations import PREVIOUS, Leaf, ObservationLayout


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
        self._center = self._scale = None
        names, further = input_names(policy)
        inputs = {
            leaf.name: keras.Input(
                leaf.space.shape, dtype="float32" if leaf.is_image else self._precision, name=name
            )
            for leaf, name in zip(observations.leaves, names, strict=True)
        }
        self.inputs = {x.name: x for x in inputs.values()}
        self.inputs |= {name: keras.Input((size,), name=name) for name, size in further.items()}
        if observations.previous_action:
            inputs[observations.features[0].name] = self.inputs[PREVIOUS]
        images = scaling.parts[len(scaling.parts) - len(observations.images) :]
        parts = [
            self._image(inputs[leaf.name], leaf, float(image.scale))
            for leaf, image in zip(observations.images, images, strict=True)
        ]
        if observations.features:
            parts.insert(0, self._features(inputs, observations, scaling.parts[0]))
        held = [self.inputs[carry.name] for carry in policy.at("network")]
        both, end, carried = forward(actor, [*parts, *held]), actions.score_size, {}
        for each in held:
            carried[f"next_{each.name}"] = columns(both, end, end := end + each.shape[1])
        scores = columns(both, 0, actions.score_size)
        if policy.task.has_mask:
            scores = actions.masked_as_layers(scores, self.inputs[MASK])
        output = actions.outputs_as_layers(scores)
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
        if self._center is None:
            return []
        center, scale, _ = scaling.parts[0]
        return [(self._center, -center.ravel()), (self._scale, scale.ravel())]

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
        # Subtracting before scaling keeps the digits of features with a large offset.
        if self._is_export:  # LiteRT lacks the einsum below
            x = self._layer(layers.Rescaling, 1.0, -by.center.ravel(), dtype=dtype)(x)
            x = self._layer(layers.Rescaling, by.scale.ravel(), dtype=dtype)(x)
        else:
            each = {"kernel_initializer": "ones", "dtype": dtype, "trainable": False}
            center = self._layer(layers.EinsumDense, "ab,b->ab", x.shape[1], bias_axes="b", **each)
            scale = self._layer(layers.EinsumDense, "ab,b->ab", x.shape[1], **each)
            x, self._center, self._scale = scale(center(x)), center.bias, scale.kernel
        if math.isfinite(limit := float(by.limit)):
            x = self._clip(x, -limit, limit)
        return self._layer(layers.Reshape, layout.features_shape)(x)  # also makes it float32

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
