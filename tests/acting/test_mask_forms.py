"""Masks of switches, functions of the environment alone, and masks that cannot be found."""

import gymnasium
import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from agents import export_policy, load_policy
from agents.acting.actions import ActionLayout
from agents.errors import RunError, UsageError
from agents.spaces.masks import MaskForm
from tests.errands import Doors
from tests.probes import Counting
from tests.small import assert_same, small


class Panel(Counting):
    """The first switch is locked off, and the second on."""

    def __init__(self):
        super().__init__()
        self.action_space = spaces.MultiBinary(3)

    def step(self, action):
        assert action[:2].tolist() == [0, 1]
        self.time += 1
        return np.float32([self.time, action[2]]), float(action[2]), self.time == 3, False, {}

    def action_masks(self):
        return [1, 0, 0, 1, 1, 1]


def test_switches_are_masked_in_training_and_in_every_shipped_form(eager, tmp_path):
    keys = {"action_mask": True, "random_start_actions": 1, "eval_interval": 32}
    logs = (agent := small(run_dir=tmp_path, environment=Panel, **keys)).learn().history
    assert logs["entropy"][0] == pytest.approx(np.log(2) / 3, abs=0.01)
    assert set(agent.transitions.action[..., 2].ravel()) == {0, 1}
    assert load_policy(tmp_path)([0, 0], mask=[0, 1, 1, 0, 0, 1]).tolist() == [1, 0, 1]
    assert export_policy(tmp_path, "onnx", tmp_path / "policy.onnx") < 1e-5


def test_the_forms_agree_beside_a_box():
    layout = ActionLayout(
        spaces.Tuple([spaces.MultiBinary(2), spaces.Box(0, 1), spaces.MultiBinary(1)])
    )
    scores, mask = np.float32([[5, -5, 0.5, 2]]), np.array([[1, 0, 0, 1, 1, 1]], bool)
    expected = np.float32([[-1e30, 1e30, 0.5, 2]])
    assert_same(layout.masked(scores, mask), expected)
    assert_same(layout.masked_in_graph(tf.constant(scores), tf.constant(mask)).numpy(), expected)
    inputs = [keras.Input((4,)), keras.Input((6,))]
    assert_same(
        keras.Model(inputs, layout.masked_as_layers(*inputs))([scores, mask]).numpy(), expected
    )


def test_one_bool_for_a_switch_says_that_it_may_be_on_and_one_number_is_ambiguous():
    form = MaskForm(spaces.MultiBinary(2))
    assert form.flat([False, True]).tolist() == form.flat([[1, 0], [1, 1]]).tolist() == [1, 0, 1, 1]
    with pytest.raises(UsageError, match="may be on, or, as in Gymnasium, that it must be"):
        form.flat(np.int8([0, 1]))
    with pytest.raises(UsageError, match="a MultiBinary cannot be masked"):
        MaskForm(spaces.Dict(a=spaces.Discrete(2), b=spaces.MultiBinary(1))).flat(
            {"a": [1, 1], "b": [0]}
        )


def test_a_function_of_the_environment_alone(eager):
    agent = small(environment=Doors, env_kwargs={"where": "own"}, action_mask=lambda env: env.open)
    agent.learn()
    assert (agent.transitions.mask.sum(axis=2) == 2).all()


def test_a_wrapper_that_hides_the_mask_is_named(eager):
    keys = {"env_wrappers": [gymnasium.wrappers.FlattenObservation], "action_mask": True}
    with pytest.raises(RunError, match="The wrapper FlattenObservation hides the action mask"):
        small(environment=lambda: Doors("observation"), **keys).learn()


class Cut(Doors):
    """A time limit, after which it gives no mask."""

    def step(self, action):
        seen, reward, is_over, _, info = super().step(action)
        return seen, reward, False, is_over, {} if is_over else info


def test_dqn_does_not_take_a_time_limit_without_a_mask_for_an_end(eager):
    (agent := small("dqn", environment=Cut, action_mask=True, total_steps=64)).learn()
    rows, weight = agent.replay.draw(np.random.default_rng(0), (1, 500))
    assert agent.replay.read(rows, rows, weight).next_mask.any(axis=2).all()
    assert len(agent.replay) == 64 - agent.episodes.count
