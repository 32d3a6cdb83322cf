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


@pytest.mark.parametrize("build", [branching, regularised, convolving, encoding])
def test_built_in_layers_in_numpy(build):
    assert_acts_as_keras(*build(), "in NumPy")


@pytest.mark.parametrize(
    "build",
    [
        lambda: chain((4, 3), layers.Conv1D(2, 2)),
        lambda: chain((9, 9, 1), layers.Conv2D(2, 2, dilation_rate=2)),
    ],
    ids=["another layer", "another option"],
)
def test_anything_else_acts_through_tensorflow(build):
    assert_acts_as_keras(*build(), "through TensorFlow")
