"""One compiled program for all agents that trace the same graph.

TensorFlow never frees what XLA has compiled, about 25 MB for an update. So a later agent runs the
first one's program on its own variables, and is spared the compilation too.
"""

import hashlib
from collections import defaultdict
from functools import cache, cached_property, partial
from typing import Any

import tensorflow as tf

# These hold only the names of layers, nodes and gradients, which differ from one agent to the next.
_NAMING = ("_user_specified_name", "_class", "shared_name", "debug_name", "_gradient_op_type")


def runtime_constant(value: float) -> Any:
    """A number that a program takes as an input, so that one with another value can share it."""
    if tf.executing_eagerly():
        return value
    graph: Any = tf.compat.v1.get_default_graph()
    while graph.outer_graph.building_function:  # a branch cannot take such an input itself
        graph = graph.outer_graph
    with graph.as_default():
        constant = partial(tf.constant, value, tf.float32)
        return graph.capture_call_time_value(constant, tf.TensorSpec(()))


class _Traced:
    def __init__(self, concrete: Any) -> None:
        self.concrete, self._kept_alive = concrete, list(concrete.variables)

    @cached_property
    def digest(self) -> bytes:
        """Of everything in the graph and its loops' bodies, other than names."""
        library = self.concrete.graph.as_graph_def().library.function
        functions = {function.signature.name: function for function in library}

        @cache
        def of_name(name: str) -> bytes:
            return _digest(functions[name], of_name)

        return _digest(self.concrete.function_def, of_name)


_TRACED: defaultdict[Any, list[_Traced]] = defaultdict(list)


def shared(concrete: Any, kind: Any) -> Any:
    """The function, or an earlier one of its `kind` that computes the same from its captures."""
    new, earlier = _Traced(concrete), _TRACED[kind]
    for old in earlier:
        if old.digest == new.digest:
            return old.concrete
    earlier.append(new)
    return concrete


def _digest(function: Any, of_name: Any) -> bytes:
    signature, nodes = function.signature, function.node_def
    arguments = {argument.name: f"a{index}" for index, argument in enumerate(signature.input_arg)}
    numbers = {node.name: f"n{index}" for index, node in enumerate(nodes)}

    def source(name: str) -> str:
        node, colon, output = name.removeprefix("^").partition(":")
        is_node = colon or (name[0] == "^" and node in numbers)
        return f"{(numbers if is_node else arguments)[node]}:{output}"

    def settings(attributes: Any) -> list[Any]:
        return [
            (name, setting(attributes[name])) for name in sorted(attributes) if name not in _NAMING
        ]

    def setting(value: Any) -> Any:
        called = [value.func] if value.HasField("func") else value.list.func
        described = [(of_name(each.name), settings(each.attr)) for each in called]
        return described or value.SerializeToString(deterministic=True)

    parts: list[Any] = [
        [
            (x.type, [each.SerializeToString() for each in x.handle_data])
            for x in signature.input_arg
        ],
        [source(function.ret[output.name]) for output in signature.output_arg],
        sorted(numbers[name] for name in function.control_ret.values()),
        [settings(function.arg_attr[index].attr) for index in sorted(function.arg_attr)],
        settings(function.attr),
    ]
    for node in nodes:
        inputs = [source(name) for name in node.input if name[0] != "^"]
        waits_for = sorted(source(name) for name in node.input if name[0] == "^")
        parts.append((node.op, node.device, inputs, waits_for, settings(node.attr)))
    return hashlib.sha256(repr(parts).encode()).digest()
