from collections import OrderedDict

import numpy as np
import pytest
import tensorflow as tf

from agents.compiler import sharing
from agents.compiler.loops import only_if, repeat, scan
from agents.compiler.packing import nesting
from agents.compiler.program import Program
from agents.envs import Step
from agents.errors import UsageError
from tests.small import assert_same, small


def test_nests_of_any_dtype_and_size_come_back_as_they_went():
    rng = np.random.default_rng(0)
    nest = {
        "small": (rng.random((2, 3)), rng.random(4), np.float32(2)),
        "large": rng.random(20_000, np.float32),
        "flags": [np.array([True, False]), np.array(True), np.zeros((0, 2), bool)],
    }
    assert_same(Program(lambda nest: nest, "/CPU:0")(nest), nest)


def test_a_new_number_causes_no_new_trace():
    double = Program(lambda x: 2 * x, "/CPU:0")
    assert [double(1.0), double(np.float64(4)), double.trace_count] == [2, 8, 1]


def test_an_operation_that_xla_lacks_names_the_way_out():
    def through_python(x):
        return tf.ensure_shape(tf.numpy_function(np.negative, [x], tf.float32), [])

    with pytest.raises(UsageError, match="jit_compile=False"):
        Program(through_python, "/CPU:0")(1.0)
    assert Program(through_python, "/CPU:0", jit_compile=False)(1.0) == -1


@pytest.mark.parametrize("is_eager", [False, True])
def test_loops_and_branches_run_their_step_just_as_often_as_asked(request, is_eager):
    if is_eager:
        request.getfixturevalue("eager")
    calls = tf.Variable(0.0)

    def step(index):
        calls.assign_add(1.0)
        return {"index": tf.cast(index, tf.float32), "stop": tf.cast(index == 2, tf.float32)}

    def everything(condition):
        skipped = only_if(condition, lambda: step(tf.constant(7)))
        end, rows = scan(lambda total, index: (total + index, total), tf.constant(0), 4)
        return repeat(9, step, "stop")["index"], skipped["index"], end, rows

    assert_same(Program(everything, "/CPU:0")(False), (1, 0, 6, np.array([0, 0, 1, 3])))
    assert calls == 3


def test_equal_graphs_share_one_compiled_function_and_keep_their_own_variables():
    def program(variable, factor):
        def add(x):
            repeat(3, lambda _: {"sum": variable.assign_add(factor * x)})
            return tf.identity(variable)

        return Program(add, "/CPU:0")

    def compiled():
        return sum(map(len, sharing._TRACED.values()))

    first, second, third = (tf.Variable(x, name=f"v{x}") for x in (1.0, 10.0, 100.0))
    assert program(first, 0.125)(8.0) == 4
    before = compiled()
    assert program(second, 0.125)(8.0) == 13 and first == 4 and compiled() == before
    assert (
        program(third, 0.25)(8.0) == 106 and compiled() == before + 1
    )  # it differs inside the loop


def test_a_dial_has_its_own_value_in_a_shared_program():
    def program(factor):
        def step(index):
            return only_if(index >= 0, lambda: {"x": sharing.runtime_constant(factor)})

        return Program(lambda: repeat(3, step), "/CPU:0")

    first, second = program(2.0), program(5.0)
    assert first() == {"x": 2}
    before = sum(map(len, sharing._TRACED.values()))
    assert second() == {"x": 5} and first() == {"x": 2}
    assert sum(map(len, sharing._TRACED.values())) == before


def test_later_agents_compile_nothing_and_learn_the_same_bits():
    counts, weights = [], []
    numbers = ("gamma", "gae_lambda", "value_loss_factor", "clip_policy_gradient_norm", "ppo_clip")
    for value in (0.9, 0.1, 0.9):
        (agent := small(**dict.fromkeys(numbers, value))).learn()
        counts.append(sum(map(len, sharing._TRACED.values())))
        weights.append(agent.get_weights())
    assert len(set(counts)) == 1 and not np.array_equal(weights[0][0], weights[1][0])
    assert_same(weights[0], weights[2])


def test_the_quick_nesting_is_tensorflows():
    structure = (Step(None, [None, ()], {"b": None, "a": (None,)}), OrderedDict(z=None, y=None))
    flat = list("abcdefg")
    assert nesting(structure)(flat) == tf.nest.pack_sequence_as(structure, flat)
    assert type(nesting(structure)(flat)[0]) is Step and nesting(None)(["x"]) == "x"
