import numpy as np
import pytest
import tensorflow as tf

from agents.maths.returns import advantages, explained_variance, td_target


def column(*values):
    return tf.constant(values)[:, None]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"),
    [
        # With γ = λ = ½, δ = 1 + 2 − 2, 2 + 5 − 4 and 3 + 4 − 6. A real end takes the 5 away.
        (False, False, [1 + 3.25 / 4, 3 + 1 / 4, 1]),
        (False, True, [1 + 3 / 4, 3, 1]),
        (True, False, [1 - 2 / 4, -2, 1]),
        (True, True, [1 - 2 / 4, -2, 1]),
    ],
)
def test_advantages_around_an_end_in_the_middle(terminated, truncated, expected, compiled):
    estimate = (
        tf.function(advantages, jit_compile=True, autograph=False) if compiled else advantages
    )
    found = estimate(
        column(1.0, 2.0, 3.0),
        column(2.0, 4.0, 6.0),
        column(4.0, 10.0, 8.0),
        column(False, terminated, False),
        column(False, truncated, False),
        0.5,
        0.5,
    )
    np.testing.assert_allclose(found[:, 0], expected)


def test_environments_do_not_mix():
    zeros, ended = tf.zeros((2, 2)), tf.constant([[True, False], [False, False]])
    found = advantages(tf.constant([[1.0, 2], [4, 8]]), zeros, zeros, ended, ended, 1.0, 1.0)
    np.testing.assert_array_equal(found, [[1, 10], [4, 8]])


def test_kinds_of_reward_do_not_mix():
    zeros, ended = tf.zeros((2, 2, 2)), tf.constant([[True, False], [False, False]])
    reward = tf.constant([[1.0, 2], [4, 8]])[..., None] * [1, -3]
    found = advantages(reward, zeros, zeros, ended, ended, 1.0, 1.0)
    np.testing.assert_array_equal(found, [[[1, -3], [10, -30]], [[4, -12], [8, -24]]])


def test_a_column_does_not_broadcast_against_a_row():
    with pytest.raises(ValueError, match="equal shapes"):
        td_target(tf.zeros(3), tf.zeros((3, 1)), tf.zeros(3, tf.bool), 0.9)


@pytest.mark.parametrize(
    ("prediction", "target", "expected"),
    [
        ([1.0, 3], [1.0, 3], 1),
        ([7.0, 7], [1.0, 3], 0),
        ([1.0, 2], [1.0, 3], 0.75),
        ([1.0, 2], [3.0, 3], 0),
    ],
)
def test_explained_variance(prediction, target, expected):
    assert explained_variance(tf.constant(prediction), tf.constant(target)) == expected
