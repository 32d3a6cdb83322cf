import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import agents
from agents.compiler.program import Program
from agents.compiler.series import Series
from agents.compiler.stages import stage
from tests.small import flat, rollout, small


def test_stages_that_share_a_variable_keep_their_order():
    total = tf.Variable(1.0)

    def both(x):
        stage(lambda: total.assign(total * x))
        return stage(lambda: total.assign_add(x))

    program = Program(both, "/CPU:0", in_stages=True)
    assert [program(3.0), program(2.0)] == [6, 14]


def test_a_series_takes_any_number_of_rows_and_stops_where_it_is_told():
    def step(total, row):
        total = stage(lambda: total + row["add"])
        return total, {"twice": 2 * total}, total < 10

    series = Series(step, "/CPU:0")
    assert series(0.0, [{"add": 1.0}]) == (1, [{"twice": 2}])
    assert series(1.0, [{"add": 5.0}] * 4) == (11, [{"twice": 12}, {"twice": 22}])


@pytest.mark.long
def test_ppos_networks_learn_apart_what_they_would_together(monkeypatch):
    def learned():
        agent = small(epochs=3, batchsize=5)
        figures = agent.update(*rollout(agent))
        return [figures["kl"], figures["critic_losses/total_loss"], *flat(agent.weights)]

    apart = learned()
    monkeypatch.setattr(agents.PPOAgent, "_learn_apart", False)
    np.testing.assert_allclose(apart, learned(), rtol=1e-4, atol=1e-6)


def test_what_keras_seldom_needs_is_imported_when_it_is_used():
    code = """
import sys, agents.backend
assert not {"scipy.signal", "matplotlib.pyplot"} & {*sys.modules}
from keras.src.visualization.plot_image_gallery import plt
import scipy.signal, matplotlib.pyplot
assert plt.figure is matplotlib.pyplot.figure and scipy.signal.resample
"""
    subprocess.run([sys.executable, "-c", code], check=True)
