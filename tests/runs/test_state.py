import collections
import random

import keras
import numpy as np
import pytest
import tensorflow as tf

from agents import PPOAgent
from agents.config import LinearSchedule
from agents.errors import UsageError
from agents.runs.state import NotPlain, from_state, to_state
from agents.system.storage import read_state, write_state
from tests.small import assert_same, small, small_cfg


class Hoarder(PPOAgent):
    """Every kind of state feeds the rewards, so any that a resume lost would show."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.after_building = 1

    def create(self, networks):
        super().create(networks)
        self.scale, self.seen, self.visits = 1.0, [], {}
        self.window, self.rng = collections.deque(maxlen=2), np.random.default_rng(0)
        self._hidden, self.counter = np.zeros(2), tf.Variable(0.0)
        self.helpers = [keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])]
        self.from_config = self.config.gamma

    def update(self, transitions, settings):
        mean, bias = float(transitions.reward.mean()), self.helpers[0].weights[1]
        self.scale *= 0.9
        self.seen.append(mean), self.window.append(mean), bias.assign_add([0.1])
        self.visits[self.step, "key"] = np.float32(mean)
        self._hidden, self.after_building = self._hidden + mean, self.after_building + 1
        self.lazy = getattr(self, "lazy", 0) + self.counter.assign_add(1.0).numpy()
        terms = [*self.seen, *self.window, *self.visits.values(), *self._hidden, self.rng.random()]
        bonus = self.scale * sum(terms) + self.lazy + self.after_building + float(bias[0])
        reward = transitions.reward + 0.01 * bonus
        return super().update(transitions._replace(reward=reward), settings) | {"bonus": bonus}


def test_an_agent_with_state_of_its_own_resumes_to_the_bit(eager, tmp_path, caplog):
    straight = Hoarder(small_cfg(total_steps=80), quiet=True)
    expected = straight.learn().history["bonus"]
    Hoarder(small_cfg(total_steps=48), run_dir=tmp_path, quiet=True).learn()
    resumed = Hoarder.resume(tmp_path, quiet=True)
    assert resumed.learn(total_steps=80).history["bonus"] == expected[3:]
    assert_same(resumed.get_weights(), straight.get_weights())
    assert "cannot hold" not in caplog.text
    assert Hoarder.resume(tmp_path, {"gamma": 0.5}).from_config == 0.5


def keeping(name, value):
    def create(self, networks):
        PPOAgent.create(self, networks)
        setattr(self, name, value)

    return type("Keeper", (PPOAgent,), {"create": create})


@pytest.mark.parametrize("value", [random.Random(), [1, object()], iter([1])])
def test_state_that_cannot_be_saved_is_refused_when_the_agent_is_built(tmp_path, value):
    with pytest.raises(UsageError, match=r"cannot hold the agent's extra.*state\(\) and restore"):
        keeping("extra", value)(small_cfg(), run_dir=tmp_path / "run")
    assert not list(tmp_path.iterdir())
    agent = keeping("_extra", value)(small_cfg(), run_dir=tmp_path)
    assert "_extra" not in agent.run.capture(agent)


def test_state_that_turns_up_later_and_cannot_be_saved_is_named_once(eager, tmp_path, caplog):
    agent = small(run_dir=tmp_path)
    agent.extra = random.Random()
    agent.learn()
    assert caplog.text.count("cannot hold") == caplog.text.count("agent's extra") == 1


def test_a_replaced_record_and_a_variable_made_too_late_are_named(eager, tmp_path, caplog):
    kind = keeping("extra", LinearSchedule(0, 1, 2))
    agent = kind(small_cfg(), run_dir=tmp_path, quiet=True)
    agent.extra, agent.late = LinearSchedule(3, 4, 5), tf.Variable(1.0)
    tf.function(lambda x: setattr(agent, "traced", 2 * x))(tf.ones(1))
    agent.learn()
    kind.resume(tmp_path)
    assert "extra, which has been replaced" in caplog.text and "makes no late" in caplog.text
    assert "traced" not in caplog.text


def test_plain_data_comes_back_with_its_types(tmp_path):
    value = {
        (1, "a/b"): [None, True, 2**70, float("inf"), {3}],
        4: (np.int8(1), np.True_, np.ones((0, 2))),
    }
    with (tmp_path / "file").open("wb") as file:
        write_state(file, to_state(value))
    assert repr(from_state(read_state(tmp_path / "file", ""))) == repr(value)
    with pytest.raises(NotPlain):  # it would come back as a dict, which counts differently
        to_state(collections.Counter())


@pytest.mark.parametrize(
    ("algorithm", "name"), [("lbpo", "cost_unit"), ("ppo_lagrangian", "multiplier")]
)
def test_a_warm_start_keeps_what_the_safe_agents_have_learned(eager, tmp_path, algorithm, name):
    trained = small(algorithm, cost_limit=0.25)
    trained.learn()
    warm = small(algorithm, model_load_path_prefix=trained.save_model(tmp_path))
    assert warm.extras()[name] == trained.extras()[name] != small(algorithm).extras()[name]
