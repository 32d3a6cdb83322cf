import numpy as np
import tensorflow as tf

from agents.maths.minibatches import gather, minibatch_rows


def test_each_epoch_has_every_row_once_in_an_order_of_its_own():
    rows = minibatch_rows(np.random.default_rng(0), 50, 16, 3)
    assert rows.shape == (3, 4, 16)
    assert all(sorted(epoch[epoch >= 0]) == list(range(50)) for epoch in rows)
    assert len({epoch.tobytes() for epoch in rows}) == 3


def test_without_permutation_the_order_is_kept():
    rows = minibatch_rows(np.random.default_rng(0), 3, 2, 2, permute=False)
    assert rows.tolist() == [[[0, 1], [2, -1]]] * 2


def test_independent_draws_repeat_rows_only_between_minibatches():
    (epoch,) = minibatch_rows(np.random.default_rng(0), 64, 16, 1, independent=True)
    assert all(len(set(minibatch)) == 16 for minibatch in epoch)
    assert len(set(epoch.ravel())) < 64


def test_padding_has_no_weight():
    values, weight = gather(tf.constant([10.0, 20, 30]), tf.constant([2, 1, -1, -1]))
    assert values.numpy()[:2].tolist() == [30, 20]
    assert weight.numpy().tolist() == [0.5, 0.5, 0, 0]
