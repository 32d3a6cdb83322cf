"""Actors and critics put together from a config's builders, with users' models checked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from agents.config.base import AgentConfig
from agents.errors import UsageError, summary
from agents.models.builders import LAST, Shape, cnn_encoder, mlp
from agents.models.columns import columns
from agents.models.dict_encoder import dict_encoder, shapes_by_key
from agents.models.recurrent import Recurrent
from agents.models.set_networks import chooser, set_encoder
from agents.spaces.observations import ObservationLayout

_SUMMARY = 64  # the numbers in which a set's items are read


def forward(model: keras.Model, inputs: Sequence[Any]) -> tf.Tensor:
    """Call a model on parts, always for inference.

    Dropout or batch statistics would make the same weights give two different policies. An actor
    is not given the features of `critic_only`.
    """
    view = getattr(model, "actor_view", None)
    return model(_unpacked(view(inputs) if view else inputs), training=False)


def first_copy(critic: keras.Model) -> keras.Model:
    """The first network of an `action_critic` with several copies. It shares their weights."""
    return keras.Model(critic.inputs, critic.layers[-1].input[0])


def has_convolutions(model: keras.Model) -> bool:
    """Of every kind, and also inside the user's own layers."""
    return any(hasattr(layer, "kernel_size") for layer in model._flatten_layers())


def regularization(model: keras.Model, factor: float) -> tf.Tensor:
    """`factor` times the model's own losses."""
    losses = model.losses if factor else []
    decayed = [x for x in model.trainable_weights if type(x.regularizer) is keras.regularizers.L2]
    if losses and len(decayed) == len(losses):  # there are no others, and these have a quicker form
        terms = [tf.reshape(x.regularizer.l2 * tf.square(x.value), [-1]) for x in decayed]
        losses = [tf.reduce_sum(tf.concat(terms, 0))]
    return factor * tf.add_n(losses) if losses else tf.constant(0.0)


class NetworkFactory:
    """Builds networks for one config and observation space. `role` is 'actor' or 'critic'."""

    def __init__(self, config: AgentConfig, observations: ObservationLayout) -> None:
        _check_keras_settings(bool(observations.images) and config.has_own_layers)
        self._config, self._observations = config, observations
        self._view = observations.for_actor
        self._of_actor = NetworkFactory(config, observations.shown) if self._view else self

    def encoder(self, *roles: str) -> keras.Model | None:
        """A new encoder for the given roles to share, or None if they need none."""
        if self._view and "actor" in roles:  # a shared one would show it the critic's features
            return None
        shapes = self._observations.shapes
        builder = self._config.encoder_model
        if by_key := self._config.dict_encoder_model:
            layout, keys = self._observations, shapes_by_key(self._observations)
            return _built(
                "dict_encoder_model", lambda _: dict_encoder(by_key, layout), shapes, shown=keys
            )
        # A user's model reads a lone image by itself.
        all_default = not any(getattr(self._config, f"{role}_model") for role in roles)
        if builder is None and (sets := self._observations.sets):
            if roles[1:] and not self._observations.images:  # each learns better with its own
                return None
            return set_encoder(self._observations.input_shapes, len(sets.each), _SUMMARY)
        if builder is None and not (len(shapes) > 1 or (self._observations.images and all_default)):
            return None
        return _built("encoder_model", builder or cnn_encoder, shapes)

    def head(self, role: str, input_shape: Shape, output_dim: int, **defaults: Any) -> keras.Model:
        """The role's own layers. `defaults` go to `mlp`, and so not to a user's builder."""
        config = self._config
        builder = getattr(config, f"{role}_model")
        if builder is not None:
            return _built(f"{role}_model", builder, [input_shape], output_dim)
        defaults.setdefault("head_gain", 0.01 if role == "actor" else 1.0)
        return mlp(input_shape, output_dim, config.hidden_sizes, config.activation, **defaults)

    def network(
        self, role: str, output_dim: int, encoder: keras.Model | None = None, **defaults: Any
    ) -> keras.Model:
        """Parts ↦ `[B, output_dim]`, through the given encoder or one of its own."""
        if self._view and role == "actor":
            return self._viewing(self._of_actor.network(role, output_dim, **defaults))
        if encoder is None:
            encoder = self.encoder(role)
        if encoder is None:
            return self.head(role, self._observations.shapes[0], output_dim, **defaults)
        inputs = self._inputs()
        features = forward(encoder, inputs)
        output = self._output(role, features, inputs, output_dim, **defaults)
        return keras.Model(_unpacked(inputs), output)

    def recurrent(self, kind: str, size: int) -> Recurrent:
        """The actor's memory, behind an encoder if it needs one."""
        return replace(Recurrent.of(kind, size, self._of_actor.encoder()), view=self._view)

    def remembering(self, recurrent: Recurrent, score_size: int) -> tuple[keras.Model, keras.Model]:
        """An actor, (*parts, memory) ↦ scores and the next memory, and a critic on that cell.

        A critic that sees more has layers of its own, and reads the memory.
        """
        if self._view:
            actor = self._of_actor.remembering(recurrent, score_size)[0]
            return self._viewing(actor), self.own_critic(recurrent)
        *parts, memory = inputs = [*self._inputs(), keras.Input((recurrent.width,))]
        features, after = recurrent.step(parts, memory)
        try:
            scores, value = (
                self._output(role, features, parts, size)
                for role, size in (("actor", score_size), ("critic", 1))
            )
        except UsageError as error:
            raise UsageError(
                f"{error} With memory it reads flat features, so put convolutions in encoder_model."
            ) from None
        actor = keras.Model(inputs, layers.Concatenate()([scores, after]))
        return actor, keras.Model(inputs, value)

    def own_critic(
        self, recurrent: Recurrent | None, outputs: int = 1, **defaults: Any
    ) -> keras.Model:
        """A critic of states that shares no weight. It reads the actor's memory, if any."""
        if recurrent:
            return self.action_critic(recurrent.width, outputs=outputs, **defaults)
        return self.network("critic", outputs, **defaults)

    def bounded_actor(self, action_size: int, **defaults: Any) -> keras.Model:
        """An actor whose output lies in [−1, 1]."""
        actor = self.network("actor", action_size, **defaults)
        if ends_in_tanh(actor):
            return actor
        inputs = self._of_actor._inputs()
        bounded = layers.Activation("tanh")(forward(actor, inputs))
        return self._viewing(keras.Model(_unpacked(inputs), bounded))

    def action_critic(
        self, action_size: int, copies: int = 1, outputs: int = 1, **defaults: Any
    ) -> keras.Model:
        """(*parts, action) ↦ `[B, copies * outputs]`, from that many independent networks."""
        inputs, action = self._inputs(), keras.Input((action_size,))
        values = []
        for _ in range(copies):
            # The action joins a flat vector, so an image needs an encoder whatever the model.
            encoder = self.encoder()
            features = inputs[0] if encoder is None else forward(encoder, inputs)
            if len(features.shape) > 2:
                features = layers.Flatten(LAST)(features)
            joined = layers.Concatenate()([features, action])
            values.append(self.head("critic", joined.shape[1:], outputs, **defaults)(joined))
        output = layers.Concatenate()(values) if copies > 1 else values[0]
        return keras.Model([*inputs, action], output)

    def action_values(self, count: int, dueling: bool, **defaults: Any) -> keras.Model:
        """Parts ↦ Q `[B, count]`. A dueling network's layers give each advantage, and then V."""
        role = "actor" if self._config.actor_model else "critic"
        if self._chooses and not getattr(self._config, f"{role}_model"):
            inputs = self._inputs()
            features = forward(self.encoder(role), inputs)
            values = self._choice(features, inputs, count, defaults.get("head_gain", 1.0), dueling)
            return keras.Model(_unpacked(inputs), values)
        try:
            network = self.network(role, count + dueling, **defaults)
        except UsageError as error:
            why = " With dueling, output_dim is one more than the actions." * dueling
            raise UsageError(f"{error}{why}") from None
        if not dueling:
            return network
        inputs = self._inputs()
        both = forward(network, inputs)
        shift = layers.Dense(1, use_bias=False, trainable=False)  # V − mean A
        values = layers.Add()([columns(both, 0, count), shift(both)])
        shift.set_weights([np.append(np.full(count, -1 / count), 1)[:, None]])
        return keras.Model(_unpacked(inputs), values)

    @property
    def _chooses(self) -> bool:
        return self._observations.sets.chosen is not None

    def _output(self, role: str, features: Any, parts: Any, size: int, **defaults: Any) -> Any:
        if role == "actor" and self._chooses and not self._config.actor_model:
            return self._choice(features, parts, size, defaults.get("head_gain", 0.01))
        return self.head(role, features.shape[1:], size, **defaults)(features)

    def _choice(self, features: Any, parts: Any, size: int, *options: Any) -> Any:
        layout, config = self._observations, self._config
        index = layout.set_part(layout.sets.chosen or 0)
        shapes, extra = (features.shape[1:], parts[index].shape[1:]), size - layout.shapes[index][0]
        head = chooser(*shapes, extra, config.hidden_sizes, config.activation, *options)
        return head([features, parts[index]])

    def _viewing(self, actor: keras.Model) -> keras.Model:
        actor.actor_view = self._view
        return actor

    def _inputs(self) -> list[Any]:
        return [keras.Input(shape) for shape in self._observations.input_shapes]


def _check_keras_settings(reads_images: bool) -> None:
    """No agent can work under some. `reads_images` says that the user's own layers get images."""
    if (floatx := keras.config.floatx()) != "float32":
        raise UsageError(
            f"Keras' floatx is {floatx}, and agents work in float32. Call "
            "keras.config.set_floatx('float32'), or change it in ~/.keras/keras.json."
        )
    if (policy := keras.config.dtype_policy().name) != "float32":
        raise UsageError(
            f"Keras' dtype policy is {policy}, and agents work in float32, without mixed "
            "precision. Call keras.config.set_dtype_policy('float32')."
        )
    if reads_images and keras.config.image_data_format() != "channels_last":
        raise UsageError(
            "Keras' image_data_format is channels_first, and networks get images with their "
            "channels last. Call keras.config.set_image_data_format('channels_last')."
        )


def _unpacked(inputs: Sequence[Any]) -> Any:
    return inputs[0] if len(inputs) == 1 else list(inputs)


def ends_in_tanh(model: keras.Model) -> bool:
    last = model
    while isinstance(last, keras.Model) and last.layers:
        last = last.layers[-1]
    return getattr(last, "activation", None) is keras.activations.tanh


def _built(
    key: str, builder: Any, shapes: list[Shape], *output_dim: int, shown: Any = None
) -> keras.Model:
    """Call a builder, and try what it gives."""
    call = f"{key}({', '.join(map(str, (shown or _unpacked(shapes), *output_dim)))})"
    rng = np.random.default_rng(0)
    probe = [tf.constant(rng.normal(size=(3, *shape)), tf.float32) for shape in shapes]
    try:
        model = builder(_unpacked(shapes), *output_dim)
        if not isinstance(model, keras.Model):
            kind, is_old = type(model).__name__, type(model).__module__.startswith("tf_keras")
            hint = " of Keras 2; build it with `import keras`, not tf_keras" * is_old
            raise TypeError(f"it returned a {kind}{hint}")
        first, second = (np.asarray(forward(model, probe)) for _ in range(2))
    except Exception as error:
        raise UsageError(
            f"{call} failed ({summary(error)[:500]}). "
            "It must return a keras.Model that takes a batch of that shape."
        ) from None
    if output_dim and first.shape != (3, *output_dim):
        raise UsageError(
            f"{call} gives outputs of shape {first.shape[1:]}, but {output_dim} is needed. "
            "End the model with Dense(output_dim)."
        )
    if not np.array_equal(first, second):
        raise UsageError(
            f"{call} gives random or non-finite outputs for the same input. "
            "Do not call its layers with training=True."
        )
    return model
