import numpy as np
import pytest
import tensorflow as tf
from scipy import optimize

from agents.maths.barrier import Goal, barrier_step, budget, loss_weights

MAX_KL = 0.02


def test_a_step_may_spend_half_of_what_is_spare_and_owes_all_that_is_lacking():
    assert [budget(10, length) for length in (1, 50, 1000)] == pytest.approx([5, 0.1, 0.005])
    assert budget(-10, 50) == pytest.approx(-0.2)
    assert budget(-10, 1000, scale=0.01) == pytest.approx(-0.1)


def test_no_budget_means_recovery_and_a_wide_one_drops_the_cost():
    assert loss_weights(0.0, 0.01, 0.05) == loss_weights(-1.0, 0.01, 0.05) == (0, 1)
    assert loss_weights(0.1, 0.01, 0.05) == pytest.approx((1, 0.1))
    assert loss_weights(0.25, 0.01, 0.05) == (1, 0)


@pytest.mark.parametrize(("epsilon", "beta"), [(0.2, 0.01), (0.003, 0.05)])
def test_the_weights_give_the_gradient_of_the_full_barrier(epsilon, beta):
    rng = np.random.default_rng(0)
    states, first, second = (tf.constant(rng.normal(size=s)) for s in [(9, 3), (2, 9), (2, 9)])
    policy = tf.Variable(rng.normal(size=(3, 2)))
    with tf.GradientTape(persistent=True) as tape:
        action = tf.tanh(states @ policy)
        q, qc = (tf.reduce_sum(tf.sin(action * tf.transpose(w)), 1) for w in (first, second))
        full = tf.reduce_mean(-q - beta * tf.math.log(epsilon - (qc - tf.stop_gradient(qc))))
        u, w = loss_weights(epsilon, beta, 0.0)
        ours = tf.reduce_mean(-u * q + w * qc)
    np.testing.assert_allclose(tape.gradient(ours, policy), tape.gradient(full, policy))


def problem(seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(5, 5))
    return rng.normal(size=(2, 5)), root @ root.T + np.eye(5)


def solve(gradients, fisher, epsilon, beta, weights=(0, 0)):
    gradients, fisher, weights = (tf.constant(x, tf.float32) for x in (gradients, fisher, weights))
    goal = Goal(weights, epsilon, beta)
    found = barrier_step(gradients, lambda x: tf.linalg.matvec(fisher, x), MAX_KL, 10, goal)
    return [x.numpy() for x in found]


def natural(gradient, fisher):
    x = np.linalg.solve(fisher, gradient)
    return x * np.sqrt(2 * MAX_KL / (x @ gradient))


@pytest.mark.parametrize(("seed", "epsilon"), [(0, 0.05), (1, 0.005), (2, -0.01), (3, 0.5)])
def test_the_step_is_the_barriers_minimum_over_the_trust_region(seed, epsilon):
    (g, c), fisher = problem(seed)
    step, (u, w) = solve([g, c], fisher, epsilon, 0.02)

    def loss(x):
        return -g @ x - 0.02 * np.log(max(epsilon - c @ x, 1e-12))

    inside = {"type": "ineq", "fun": lambda x: MAX_KL - x @ fisher @ x / 2}
    best = optimize.minimize(loss, natural(-c, fisher), constraints=inside, tol=1e-12).x
    np.testing.assert_allclose(step, best, atol=2e-3)
    assert u == 1 and w == pytest.approx(0.02 / (epsilon - c @ best), rel=0.1)


@pytest.mark.parametrize("weights", [(1, 0), (1, 0.7), (0, 1)])
def test_given_weights_make_the_natural_step_of_their_loss(weights):
    (g, c), fisher = problem(4)
    step, followed = solve([g, c], fisher, 0.01, 0.0, weights)
    np.testing.assert_allclose(step, natural(weights[0] * g - weights[1] * c, fisher), atol=1e-5)
    np.testing.assert_allclose(followed, weights)


def test_a_barrier_out_of_reach_lowers_the_cost_alone():
    (g, c), fisher = problem(5)
    step, weights = solve([g, c], fisher, -10.0, 0.02)
    np.testing.assert_allclose(step, natural(-c, fisher), atol=1e-5)
    assert weights.tolist() == [0, 1]


def test_flat_or_opposed_gradients_give_a_sound_step():
    (g, _), fisher = problem(6)
    np.testing.assert_allclose(solve([g, 0 * g], fisher, 1, 0.02)[0], natural(g, fisher), atol=1e-5)
    assert not solve([0 * g, 0 * g], fisher, 1.0, 0.02)[0].any()
    step, _ = solve([g, g], fisher, 0.001, 1e-4)  # all reward is cost
    assert -1e-6 < g @ step < 0.001


def test_a_margin_takes_only_its_share_of_the_step_unless_the_cost_is_over():
    (g, c), fisher = problem(5)
    gradients, fisher = (tf.constant(np.array(x), tf.float32) for x in ([g + 2 * c, c], fisher))
    most = gradients[1].numpy() @ natural(-gradients[1].numpy(), fisher.numpy())
    for is_over, share in [(False, 0.5), (True, 1)]:
        goal = Goal((0, 0), -10.0, 1e-9, is_over, reach=0.5)
        step = barrier_step(gradients, lambda x: tf.linalg.matvec(fisher, x), MAX_KL, 10, goal)[0]
        assert gradients[1].numpy() @ step.numpy() == pytest.approx(share * most, rel=1e-3)
