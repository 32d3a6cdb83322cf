import numpy as np
import pytest
import tensorflow as tf

from agents.maths.losses import clipped_policy_loss, standardize, value_loss


@pytest.mark.parametrize(
    ("ratio", "advantage", "expected"),
    [(1.5, 2.0, -2.4), (0.5, 2.0, -1.0), (1.5, -2.0, 3.0), (0.5, -2.0, 1.6), (1.1, 2.0, -2.2)],
)
def test_the_policy_loss_is_pessimistic(ratio, advantage, expected):
    found = clipped_policy_loss(tf.constant([ratio]), tf.constant([advantage]), 0.2)
    assert float(found) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("value", "clip", "expected"), [(3.0, 0.5, 2.5**2), (-1.0, 0.5, 5.0**2), (3.0, None, 1.0)]
)
def test_the_value_loss_takes_the_larger_error(value, clip, expected):
    found = value_loss(tf.constant([value]), tf.constant([4.0]), tf.constant([1.0]), clip)
    assert float(found) == pytest.approx(expected)


@pytest.mark.parametrize("loss", [value_loss, lambda a, b: clipped_policy_loss(a, b, 0.2)])
def test_a_column_does_not_broadcast_against_a_row(loss):
    with pytest.raises(ValueError, match="equal shapes"):
        loss(tf.zeros((3, 1)), tf.zeros(3))


@pytest.mark.parametrize(
    ("values", "weight", "expected"),
    [
        ([1.0, 3.0], None, [-1, 1]),
        ([0.1] * 7, None, [0] * 7),
        ([0.0, 0.0], None, [0, 0]),
        ([5.0], None, [5]),
        ([1.0, 3.0, 99.0], [0.5, 0.5, 0.0], [-1, 1]),
        ([5.0, 99.0], [1.0, 0.0], [5]),
    ],
)
def test_standardize_survives_no_spread_and_a_single_row(values, weight, expected):
    found = standardize(tf.constant(values), 0.0, weight and tf.constant(weight))
    np.testing.assert_allclose(found[: len(expected)], expected)
