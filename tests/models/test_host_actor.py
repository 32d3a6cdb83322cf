import keras
import numpy as np
import pytest
from keras import layers

from agents.models.builders import cnn_encoder
from agents.models.host_actor import HostActor
from agents.models.numpy_network import ACTIVATIONS


def chain(shape, *stack):
    return keras.Sequential([keras.Input(shape), *stack]), [shape]


def branching():
    inputs = keras.Input((3,))
    first = layers.Dense(3)(inputs)
    joined = layers.Concatenate()([layers.Add()([inputs, first]), layers.ReLU()(first)])
    return keras.Model(inputs, layers.Dense(2, use_bias=False)(joined)), [(3,)]


def regularised():
    norms = [layers.BatchNormalization(), layers.Dropout(0.5), layers.LayerNormalization()]
    return chain((3,), layers.Rescaling(2, 1), layers.Dense(4), *norms, layers.LeakyReLU(0.1))


def convolving():
    stack = [layers.Conv2D(3, (3, 2), 2, "same"), layers.MaxPooling2D(), layers.Flatten()]
    return chain((9, 8, 2), *stack)


def along_time():
    inputs = keras.Input((9, 3))
    x = layers.Cropping1D((1, 1))(inputs)
    ways = [
        layers.Conv1D(4, 3, 2, padding, activation="relu")
        for padding in ("valid", "same", "causal")
    ]
    ways += [layers.MaxPooling1D(3, 2), layers.AveragePooling1D(2), layers.Permute((2, 1))]
    ways += [layers.GlobalMaxPooling1D(), layers.GlobalAveragePooling1D()]
    pair = [x, layers.RepeatVector(7)(ways[-1](x))]
    merged = [kind()(pair) for kind in (layers.Multiply, layers.Subtract, layers.Average)]
    flat = [layers.Flatten()(each) for each in [*(way(x) for way in ways), *merged]]
    return keras.Model(inputs, layers.Concatenate()(flat)), [(9, 3)]


def encoding():
    shapes = [(3,), (5, 5, 1), (40, 36, 3)]
    return cnn_encoder(shapes), shapes


def assert_acts_as_keras(model, shapes, path):
    rng = np.random.default_rng(0)
    model.set_weights([w + rng.uniform(0, 0.02, w.shape) for w in model.get_weights()])
    actor = HostActor(model, shapes, "/CPU:0")
    inputs = [rng.normal(0, 3, (7, *shape)).astype(np.float32) for shape in shapes]
    expected = np.asarray(model(inputs if len(inputs) > 1 else inputs[0]))
    assert path in actor.description
    np.testing.assert_allclose(actor.network()(inputs), expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation_in_numpy(activation):
    assert_acts_as_keras(*chain((3,), layers.Dense(8, activation)), "in NumPy")


@pytest.mark.parametrize("build", [branching, regularised, convolving, along_time, encoding])
def test_built_in_layers_in_numpy(build):
    assert_acts_as_keras(*build(), "in NumPy")


@pytest.mark.parametrize(
    "build",
    [
        lambda: chain((4, 3), layers.LSTM(2)),
        lambda: chain((9, 9, 1), layers.Conv2D(2, 2, dilation_rate=2)),
    ],
    ids=["another layer", "another option"],
)
def test_anything_else_acts_through_tensorflow(build):
    assert_acts_as_keras(*build(), "through TensorFlow")


FIRST = {"data_format": "channels_first"}


@pytest.mark.parametrize(
    ("layer", "is_covered"),
    [
        (lambda: layers.Conv2D(4, (3, 2), (2, 1), "same", use_bias=False, activation="elu"), True),
        (lambda: layers.Conv2D(4, 3, padding="same", dilation_rate=2), False),
        (lambda: layers.Conv2D(4, 3, groups=2), False),
        (lambda: layers.Flatten(**FIRST), False),
        (lambda: layers.MaxPooling2D((3, 2), (1, 2)), True),
        (lambda: layers.MaxPooling2D(3, 1, padding="same"), False),
        (lambda: layers.AveragePooling2D((3, 2), (1, 2)), True),
        (lambda: layers.AveragePooling2D(3, 1, padding="same"), False),
        (lambda: layers.GlobalMaxPooling2D(), True),
        (lambda: layers.GlobalAveragePooling2D(keepdims=True), False),
        (lambda: layers.Reshape((4, -1)), True),
        (lambda: layers.Dense(3, kernel_constraint="non_neg", trainable=False), True),
        (lambda: layers.Dense(3, lora_rank=2), False),
        (lambda: layers.BatchNormalization(momentum=0.5, epsilon=0.3, axis=3), True),
        (lambda: layers.BatchNormalization(axis=1), False),
        (lambda: layers.BatchNormalization(center=False), False),
        (lambda: layers.LayerNormalization(epsilon=0.3), True),
        (lambda: layers.LayerNormalization(axis=1), False),
        (lambda: layers.LayerNormalization(scale=False), False),
        (lambda: layers.ReLU(negative_slope=0.3), True),
        (lambda: layers.ReLU(max_value=6), False),
        (lambda: layers.ReLU(threshold=0.5), False),
        (lambda: layers.LeakyReLU(0.4), True),
        (lambda: layers.Rescaling([1, 2, 3, 4], 0.5), True),
        (lambda: layers.Activation("tanh", dtype="float16"), False),
    ],
)
def test_each_setting_on_random_weights_behind_a_head_that_starts_at_zero(layer, is_covered):
    head = layers.Dense(2, kernel_initializer="zeros")
    model, shapes = chain((4, 4, 4), layer(), layers.Flatten(), head)
    actor, rng = HostActor(model, shapes, "/CPU:0", jit_compile=False), np.random.default_rng(0)
    assert (actor.recipe is not None) == is_covered, actor.description
    if is_covered:
        model.set_weights([rng.uniform(0.1, 1, w.shape) for w in model.get_weights()])
        x = rng.normal(0, 3, (7, 4, 4, 4)).astype(np.float32)
        np.testing.assert_allclose(actor.network()([x]), model(x), atol=2e-4)


def test_the_private_names_of_keras_that_we_use_are_there():
    inputs = keras.Input((1,))
    layer, node, _ = layers.Dense(1)(inputs)._keras_history
    assert layer._inbound_nodes[node].input_tensors == [inputs]
    assert layer in keras.Sequential([layers.TimeDistributed(layer)])._flatten_layers()
