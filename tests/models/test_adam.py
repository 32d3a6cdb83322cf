import keras
import numpy as np
import pytest
import tensorflow as tf

from agents.models.optimizer import adam, descend

SHAPES = [(3, 2), (200, 100), (0,), (), (2,)]  # one is too large to be joined


@pytest.mark.parametrize("max_norm", [None, 0.5])
def test_it_moves_and_saves_as_keras_own_does(max_norm):
    rng = np.random.default_rng(0)
    start = [rng.normal(size=shape) for shape in SHAPES]
    ours, plain = ([keras.Variable(np.array(x), dtype="float32") for x in start] for _ in range(2))
    joined, stock = adam(ours, 1e-5), keras.optimizers.Adam(epsilon=1e-5)
    stock.build(plain)
    for step in range(4):
        gradients = [tf.constant(rng.normal(size=shape), tf.float32) for shape in SHAPES]
        if step == 2:
            gradients[0] = None
            (joined := adam(ours, 1e-5)).set_weights([x.numpy() for x in stock.variables])
        descend(joined, gradients, ours, max_norm)
        descend(stock, gradients, plain, max_norm)
    for one, other in zip(ours + joined.variables, plain + stock.variables, strict=True):
        np.testing.assert_allclose(one.numpy(), other.numpy(), rtol=1e-4, atol=1e-6)


def test_it_takes_keras_calls_and_refuses_a_stranger():
    own = keras.Variable(1.0)
    optimizer = adam([own], 1e-8)
    optimizer.apply_gradients([(tf.constant(2.0), own)])
    assert float(own.numpy()) == pytest.approx(0.999)
    with pytest.raises(ValueError, match="not made for"):
        optimizer.apply([tf.constant(2.0)], [keras.Variable(1.0)])
