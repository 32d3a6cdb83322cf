import numpy as np
import pytest
import tensorflow as tf
from scipy import optimize

from agents.maths.constrained_step import best_weights, subspace

MAX_KL, SIZE = 0.02, 6


@tf.function(jit_compile=True)
def compiled(gradients, fisher, budgets, beta):
    space = subspace(gradients, lambda x: tf.linalg.matvec(fisher, x), MAX_KL, 20)
    weights = best_weights(space, budgets, beta)
    return space.step(weights), weights


def solve(*arguments, beta=0.0):
    return [x.numpy() for x in compiled(*(tf.constant(x, tf.float32) for x in (*arguments, beta)))]


def problem(seed, costs):
    rng = np.random.default_rng(seed)
    root, gradients = rng.normal(size=(SIZE, SIZE)), rng.normal(size=(1 + costs, SIZE))
    gradients[1:] += gradients[0]  # reward tends to cost
    return gradients, root @ root.T + np.eye(SIZE), rng.normal(size=costs) * 0.25


def natural(gradient, fisher):
    x = np.linalg.solve(fisher, gradient)
    return x * np.sqrt(2 * MAX_KL / (x @ gradient))


def scipy_minimum(loss, fisher, *kept):
    inside = [lambda x: MAX_KL - x @ fisher @ x / 2, *kept]
    constraints = [{"type": "ineq", "fun": each} for each in inside]
    return optimize.minimize(loss, np.zeros(SIZE), constraints=constraints, tol=1e-12).x


@pytest.mark.parametrize("costs", [1, 3])
def test_the_step_is_scipys_where_there_is_one_and_recovers_where_there_is_none(costs):
    kinds = set()
    for seed in range(40):
        gradients, fisher, budgets = problem(seed, costs)
        (g, *_), b = gradients, gradients[1:]
        step, (u, *w) = solve(gradients, fisher, budgets)
        assert step @ fisher @ step / 2 < 1.001 * MAX_KL
        nearest = scipy_minimum(
            lambda x, b=b, c=budgets: np.square(np.maximum(b @ x - c, 0)).sum(), fisher
        )
        if (b @ nearest - budgets).max() < 1e-4:
            best = scipy_minimum(lambda x, g=g: -g @ x, fisher, lambda x, b=b, c=budgets: c - b @ x)
            np.testing.assert_allclose(step, best, atol=1e-3)
            assert u == 1
            kinds.add("bound" if max(w) else "free")
        else:
            assert u == 0 and (b @ step < np.maximum(budgets, 0) + 1e-4).all()
            if costs == 1:
                np.testing.assert_allclose(step, natural(-b[0], fisher), atol=1e-4)
            kinds.add("out of reach")
    assert kinds >= {"bound", "out of reach", "free" if costs == 1 else "bound"}


def test_the_barrier_has_a_term_for_each_cost():
    (g, *b), fisher, _ = problem(0, 3)
    budgets = np.array([0.02, 0.1, 0.05])
    step, (_, *w) = solve([g, *b], fisher, budgets, beta=0.01)
    best = scipy_minimum(
        lambda x: -g @ x - 0.01 * np.log(np.maximum(budgets - b @ x, 1e-9)).sum(),
        fisher,
        lambda x: budgets - b @ x - 1e-4,
    )
    np.testing.assert_allclose(step, best, atol=1e-3)
    np.testing.assert_allclose(w, 0.01 / (budgets - b @ best), rtol=0.05)


@pytest.mark.parametrize("size", [0, 1e-20])
def test_a_flat_cost_gives_trpos_step_within_the_limit_and_no_gain_over_it(size):
    (g, b), fisher, _ = problem(1, 1)
    np.testing.assert_allclose(
        solve([g, size * b], fisher, [0.1])[0], natural(g, fisher), atol=1e-4
    )
    step, weights = solve([g, size * b], fisher, [-0.1])
    assert weights[0] == 0 and b @ step <= 0 and (size or not step.any())


def test_the_unit_of_a_cost_changes_only_its_price():
    gradients, fisher, _ = problem(2, 3)
    units, budgets = np.array([1e3, 1, 1e-3]), np.array([0.01, -0.02, 0.0])
    plain = solve(gradients, fisher, budgets)
    scaled = solve(gradients * np.append(1, units)[:, None], fisher, budgets * units)
    np.testing.assert_allclose(scaled[0], plain[0], atol=1e-4)
    np.testing.assert_allclose(scaled[1][1:] * units, plain[1][1:], rtol=1e-2)
