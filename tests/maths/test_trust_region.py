import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from agents.acting.actions import ActionLayout
from agents.acting.distribution import ActionDistribution
from agents.maths.trust_region import (
    conjugate_gradient,
    factored_fisher_product,
    fisher_product,
    flatten,
    line_search,
    natural_step,
    unflatten,
)

DAMPING = 0.1


@pytest.fixture(scope="module", params=["plain", "factored"])
def form(request):
    return request.param


@pytest.fixture(scope="module", params=[spaces.Box(-1, 1, (2,)), spaces.Discrete(2)])
def tiny(request, form):
    """A 16-weight policy's product, and its damped Hessian from finite differences."""
    rng, heads = np.random.default_rng(0), ActionLayout(request.param).heads
    inputs = tf.constant(rng.normal(size=(20, 2)))
    variables = [tf.Variable(rng.normal(size=shape)) for shape in [(2, 3), (3, 2), (2,), (2,)]]

    def outputs(hidden, head, bias, log_std):
        return tf.tanh(inputs @ hidden) @ head + bias, tf.convert_to_tensor(log_std)

    def policy(*weights):
        return ActionDistribution(heads, *outputs(*weights))

    def kl(scores, log_std):
        return tf.reduce_mean(old.kl(ActionDistribution(heads, scores, log_std)))

    old, start = policy(*(tf.constant(v.numpy()) for v in variables)), flatten(variables)

    def slope(weights):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            divergence = kl(*outputs(*unflatten(weights, variables)))
        return tape.gradient(divergence, weights)

    hessian = np.array([(slope(start + e) - slope(start - e)) / 2e-5 for e in 1e-5 * np.eye(16)])
    if form == "plain":
        product = fisher_product(lambda: kl(*outputs(*variables)), variables, DAMPING)
    else:
        product = factored_fisher_product(lambda: outputs(*variables), kl, variables, DAMPING)
    return product, hessian + DAMPING * np.eye(16), tf.constant(rng.normal(size=16))


def test_the_product_agrees_with_an_explicit_hessian(tiny):
    product, hessian, vector = tiny
    np.testing.assert_allclose(product(vector), hessian @ vector.numpy(), atol=1e-6)


def test_the_solve_agrees_with_an_explicit_hessian(tiny):
    product, hessian, vector = tiny
    x, _ = conjugate_gradient(product, vector, 40)
    np.testing.assert_allclose(x, np.linalg.solve(hessian, vector), atol=1e-4)


@pytest.mark.parametrize("iterations", [2, 40])
def test_the_step_reaches_max_kl_under_the_damped_curvature(tiny, iterations):
    product, hessian, gradient = tiny
    natural = natural_step(gradient, product, 0.01, iterations)
    step = natural.step.numpy()
    assert 0.5 * step @ hessian @ step == pytest.approx(0.01, rel=1e-5)
    assert float(natural.expected_gain) == pytest.approx(step @ gradient.numpy())
    assert natural.expected_gain > 0


@pytest.mark.parametrize(
    ("gradient", "curvature"), [(0, 1), (np.nan, 1), (np.inf, 1), (1, -1), (1, 0), (1, np.nan)]
)
def test_a_bad_gradient_or_curvature_gives_no_step(gradient, curvature):
    natural = natural_step(tf.fill([3], float(gradient)), lambda v: curvature * v, 0.01, 5)
    assert not natural.usable
    assert natural.step.numpy().tolist() == [0, 0, 0]
    assert np.isfinite([natural.expected_gain, natural.residual]).all()


def test_the_line_search_halves_until_it_is_accepted():
    weight = tf.Variable([1.0])
    assert line_search([weight], tf.constant([8.0]), lambda _: weight[0] < 4, 5) == 0.25
    assert weight[0] == 3


@pytest.mark.parametrize("step", [1e6, np.nan])
def test_a_failed_line_search_restores_the_weights_exactly(step):
    weight = tf.Variable([0.1])
    assert line_search([weight], tf.constant([step]), lambda _: tf.constant(False), 5) == 0
    assert weight[0] == np.float32(0.1)
