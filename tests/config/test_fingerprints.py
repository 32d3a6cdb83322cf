import collections
import dataclasses
import functools
import subprocess
import sys
import types
from pathlib import Path

import gymnasium
import keras
import numpy as np
import pytest

from agents import PPOAgent
from agents.config.stored import differs, record_value
from agents.results import compare, read_runs
from tests.corridor import Corridor
from tests.small import small

TABLE = [1]


@dataclasses.dataclass
class Holder:
    data: object

    def __call__(self, reward):
        return reward


@dataclasses.dataclass(slots=True)
class Slotted:
    data: object


class Plain:
    def __init__(self, data):
        self._data = data

    def method(self):
        return self._data


def from_table(step):
    return [TABLE[0] for _ in range(step)]


def with_global(function, data):
    known = {"TABLE": data}
    known["from_table"] = types.FunctionType(from_table.__code__, known)
    return types.FunctionType(function.__code__, known)


@pytest.mark.parametrize(
    "inside",
    [
        lambda data: functools.partial(Corridor, pay=data),
        lambda data: functools.partial(Corridor, data),
        lambda data: lambda: data,
        lambda data: lambda x=data: x,
        lambda data: lambda *, x=data: x,
        Holder,
        lambda data: functools.partial(Corridor, pay=Slotted(Holder(Holder(data)))),
        lambda data: Plain(data).method,
        lambda data: with_global(from_table, data),
        lambda data: with_global(lambda: from_table(1), data),
    ],
)
def test_data_inside_code_tells_it_apart(inside):
    for data in (
        lambda x: [0, x],
        lambda x: {"a": {"b": [x]}},
        lambda x: {"a", x},
        lambda x: np.full(2000, x),
        lambda x: np.float32(x),
        lambda x: collections.OrderedDict(a=x),
        lambda x: Path(f"map{x}"),
    ):
        one, same, other = (record_value(inside(data(x))) for x in (1, 1, 2))
        assert one == same and differs(one, other), data(1)


def test_so_do_the_lists_of_a_librarys_schedule_and_the_arguments_of_an_object():
    steps = keras.optimizers.schedules.PiecewiseConstantDecay
    assert differs(*(record_value(steps([x], [1.0, 0.1])) for x in (5, 6)))
    assert differs(*(record_value(gymnasium.make("Pendulum-v1", g=x)) for x in (5, 6)))


def test_a_fingerprint_is_the_same_in_every_process_and_survives_a_cycle():
    program = (
        "import logging; from agents.config.stored import record_value\n"
        "def make(words={'a', 'b', 'c', 'd'}, loop=[], log=logging.getLogger()): pass\n"
        "make.__defaults__[1].append(make); print(record_value(make))"
    )
    assert len({subprocess.check_output([sys.executable, "-c", program]) for _ in range(2)}) == 1


@pytest.mark.parametrize(
    ("code", "stored"),
    [
        (functools.partial(Corridor, pay=2), "5ee81bf5fd35"),
        (functools.partial(Corridor, pay=[2]), "a76cf47abd07"),
        (functools.partial(Corridor, password="x"), "2e78cde5dbb6"),
        (Plain([2]).method, "ec5296a057e4"),
    ],
)
def test_a_fingerprint_of_format_3_still_stands_for_its_code(code, stored):
    now = record_value(code)
    assert not differs(now | {"fingerprint": stored}, now)
    assert differs(now | {"fingerprint": stored}, record_value(functools.partial(Plain, [3])))


def test_configs_are_told_apart_by_their_data_and_not_by_what_training_adds(eager, in_tmp, caplog):
    seen, scale = [], [1]

    def transform(reward):
        seen.append(reward)
        return scale[0] * reward

    for seed, scale[0] in enumerate([1, 1, 2]):
        small(run_dir=f"runs/{seed}", seed=seed, reward_transform=transform).learn()
    assert sorted(list(group.scores) for group in compare(read_runs("runs"))) == [[0, 1], [2]]
    PPOAgent.resume("runs/2", {"reward_transform": transform})
    assert not caplog.text
    scale[0] = 3
    PPOAgent.resume("runs/2", {"reward_transform": transform})
    assert "reward_transform" in caplog.text


def test_code_may_hold_data_that_refers_to_itself():
    def graph(cost):
        node = {"cost": cost, "neighbours": []}
        node["neighbours"].append({"back": node})
        return lambda: node

    one, same, other = (record_value(graph(x)) for x in (1, 1, 2))
    assert one == same and differs(one, other)


def test_code_may_read_the_agent_that_it_is_given_to(eager, tmp_path):
    agent = small(run_dir=tmp_path, reward_transform=lambda reward: reward / (1 + agent.step))
    assert agent.learn().history["step"] == [16, 32]
