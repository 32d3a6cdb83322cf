import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy import special, stats

from agents.acting.actions import ActionLayout
from agents.acting.distribution import ActionDistribution
from agents.acting.heads import Gaussian
from tests.small import flat

BOX = spaces.Box(-1, 1, (1,))
MIXED = ActionLayout(spaces.Tuple([BOX, spaces.Discrete(3), spaces.MultiBinary(1), BOX]))
SCORES, STD = np.array([[0.3, 1, 0, -1, 0.7, -2]], np.float32), np.array([0.5, 2], np.float32)
CHOICE, SWITCH = special.softmax([1, 0, -1]), special.expit(0.7)


def distribution(scores=SCORES):
    return ActionDistribution(MIXED.heads, tf.constant(scores), tf.math.log(STD))


def test_log_prob_and_entropy_sum_over_the_heads():
    gaussians = stats.norm([0.3, -2], STD)
    log_prob = gaussians.logpdf([1, -1]).sum() + np.log(CHOICE[2] * (1 - SWITCH))
    entropy = gaussians.entropy().sum() + stats.entropy(CHOICE) + stats.bernoulli(SWITCH).entropy()
    assert distribution().log_prob(tf.constant([[1.0, 2, 0, -1]])).numpy()[0] == pytest.approx(
        log_prob
    )
    assert distribution().entropy().numpy()[0] == pytest.approx(entropy)


def test_kl_goes_from_self_to_other():
    expected = 0.3**2 / (2 * 0.5**2) + 2**2 / (2 * 2**2) + stats.entropy(CHOICE, [1 / 3] * 3)
    expected += stats.entropy([SWITCH, 1 - SWITCH], [0.5, 0.5])
    assert distribution().kl(distribution(0 * SCORES)).numpy()[0] == pytest.approx(
        expected, rel=1e-5
    )


def test_collectors_sample_from_the_same_distribution():
    actions = MIXED.choose(SCORES + MIXED.draw_noise(np.random.default_rng(0), 100_000, STD))
    np.testing.assert_allclose(actions[:, [0, 3]].mean(axis=0), [0.3, -2], atol=0.02)
    np.testing.assert_allclose(actions[:, [0, 3]].std(axis=0), STD, rtol=0.01)
    np.testing.assert_allclose(np.bincount(actions[:, 1].astype(int)) / 1e5, CHOICE, atol=0.005)
    assert actions[:, 2].mean() == pytest.approx(SWITCH, abs=0.005)


@pytest.mark.parametrize("seed", range(3))
def test_closed_forms_have_the_values_and_gradients_of_tensorflow_probability(seed):
    rng = np.random.default_rng(seed)
    inputs = [tf.constant(rng.normal(size=x), tf.float32) for x in [(4, 6), (2,)] * 2]
    action = tf.constant(np.c_[rng.normal(size=4), [0, 1, 2, 0], [0, 1, 1, 0], rng.normal(size=4)])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        one, other = (ActionDistribution(MIXED.heads, *inputs[i : i + 2]) for i in (0, 2))
        ours = [one.log_prob(action := tf.cast(action, tf.float32)), one.entropy(), one.kl(other)]
        terms = [
            [x.log_prob(action[:, head.actions]), x.entropy(), x.kl_divergence(y)]
            for head, x, y in zip(MIXED.heads, one.parts, other.parts, strict=True)
        ]
        plain = tf.unstack(tf.reduce_sum(terms, axis=(0, 3)))
    for results in zip(ours, plain, strict=True):
        found, expected = (
            flat([x, *tape.gradient(x, inputs, unconnected_gradients="zero")]) for x in results
        )
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_a_subclass_with_another_distribution_inherits_no_closed_form(monkeypatch):
    monkeypatch.setattr("agents.acting.heads.KNOWN_HEADS", {})
    wide = type("Wide", (Gaussian,), {"distribution": lambda self, scores, log_std: "its own"})
    assert ActionLayout(BOX, own_heads=[wide]).heads[0].closed_form(SCORES, STD) == "its own"
