"""policy.h5 and the exports: the actor with normalisation and scaling, in built-in layers."""

import itertools
import math
from typing import Any

import keras
import numpy as np
from gymnasium import spaces
from keras import layers

from agents.acting.actions import ActionLayout
from agents.deploy.snapshot import Snapshot
from agents.envs.normalizer import PartScaling, Scaling
from agents.envs.observations import Leaf, ObservationLayout
from agents.envs.spaces import choices
from agents.models.networks import forward


class PolicyModel:
    """`model` shares the actor's weights. The moments are weights too, set by `follow`."""

    def __init__(self, snapshot: Snapshot, export_precision: Any = None) -> None:
        """An export takes its readings in the given dtype, and has its moments as constants."""
        actor, scaling = snapshot.networks["actor"], snapshot.normalizer.scaling
        observations, actions = snapshot.description.observations, snapshot.description.actions
        self._numbers = itertools.count()
        self._precision = (export_precision or observations.precision).name
        self._is_export = export_precision is not None
        self._center = self._scale = None
        inputs = self.inputs = {
            leaf.name: keras.Input(
                leaf.space.shape,
                dtype="float32" if leaf.is_image else self._precision,
                name=leaf.name,
            )
            for leaf in observations.leaves
        }
        images = scaling.parts[len(scaling.parts) - len(observations.images) :]
        parts = [
            self._image(inputs[leaf.name], leaf, float(image.scale))
            for leaf, image in zip(observations.images, images, strict=True)
        ]
        if observations.readings:
            parts.insert(0, self._readings(inputs, observations, scaling.parts[0]))
        output = self._applied(actions.outputs_as_layers(forward(actor, parts)), actions)
        is_nested = isinstance(observations.space, spaces.Dict | spaces.Tuple)
        if isinstance(observations.space, spaces.Tuple):
            self.model = keras.Model(list(inputs.values()), output, name="policy")
        else:
            self.model = keras.Model(
                inputs if is_nested else inputs["observation"], output, name="policy"
            )
        self.follow(scaling)

    def follow(self, scaling: Scaling) -> None:
        """Take over the present moments."""
        if self._center is not None and self._scale is not None:
            self._center.assign(-scaling.parts[0].center.ravel())
            self._scale.assign(scaling.parts[0].scale.ravel())

    def _layer(self, kind: Any, *arguments: Any, **options: Any) -> Any:
        # The dot keeps these names apart from the inputs' and from Keras' own.
        return kind(*arguments, name=f"{kind.__name__.lower()}.{next(self._numbers)}", **options)

    def _image(self, x: Any, leaf: Leaf, scale: float) -> Any:
        if leaf.axes[0]:
            x = self._layer(layers.Permute, [axis + 1 for axis in leaf.axes])(x)
        if len(leaf.space.shape) != 3:
            x = self._layer(layers.Reshape, leaf.image_shape)(x)
        return self._layer(layers.Rescaling, scale)(x)

    def _readings(self, inputs: dict[str, Any], layout: ObservationLayout, by: PartScaling) -> Any:
        dtype, flat = self._precision, []
        for leaf in layout.readings:
            x = inputs[leaf.name]
            if len(leaf.space.shape) != 1:
                x = self._layer(layers.Reshape, (math.prod(leaf.space.shape),), dtype=dtype)(x)
            flat.append(self._one_hot(x, leaf) if leaf.is_choice else x)
        x = self._layer(layers.Concatenate, dtype=dtype)(flat) if len(flat) > 1 else flat[0]
        # Subtracting before scaling keeps the digits of readings with a large offset.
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
        return self._layer(layers.Reshape, layout.readings_shape)(x)  # also makes it float32

    def _one_hot(self, x: Any, leaf: Leaf) -> Any:
        """min(relu(1 + x − k), relu(1 − x + k)) is 1 for the option k = x, and 0 for the others."""
        start, counts = choices(leaf.space)
        owner = np.repeat(np.eye(len(counts)), counts, axis=1)
        options = np.concatenate(
            [first + np.arange(n) for first, n in zip(start, counts, strict=True)]
        )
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
