import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy import special, stats

from agents.acting.actions import ActionLayout
from agents.acting.distribution import ActionDistribution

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
