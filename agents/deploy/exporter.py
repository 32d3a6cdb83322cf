"""From a policy to a checked export, and the JSON beside it."""

import logging
import tempfile
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from agents.acting.actions import ActionLayout
from agents.deploy.c.files import export_c
from agents.deploy.description import Description
from agents.deploy.destination import deliver
from agents.deploy.export_check import TOLERANCE, Trial
from agents.deploy.formats import FORMATS, Format, Graph
from agents.deploy.policy_model import PolicyModel, shipped_carries
from agents.errors import AgentsError, RunError, UsageError, summary
from agents.models.networks import forward
from agents.spaces.nested import choices, leaves
from agents.spaces.normalizer import Normalizer
from agents.system.startup import without_chatter

log = logging.getLogger("agents")

_SHARED = ("format_version", "algorithm", "environment", "step", "frame_stack", "needs_wrappers")


def export(model: Description, actor: Any, normalizer: Normalizer, name: str, out: Path) -> Any:
    """Write in the format of that name, and give the largest difference from the policy.

    That is None for C where there is no compiler.
    """
    difference = (_export_c if name == "c" else _export_graph)(model, actor, normalizer, name, out)
    if names := ", ".join(model.needs_wrappers):
        log.warning(f"These wrappers are not inside the export, so use it under them: {names}.")
    return difference


def _export_c(model: Description, actor: Any, normalizer: Normalizer, name: str, out: Path) -> Any:
    with tf.device("/CPU:0"), tempfile.TemporaryDirectory() as scratch:
        difference, places = export_c(model, actor, normalizer, path := Path(scratch, out.name))
        inputs = [{"key": x.path, "start": places[x.name]} for x in model.observations.leaves]
        own = {"inputs": inputs, "output": {"size": model.actions.action_size}}
        deliver(path, _about(name, model) | own, out, header=path.with_suffix(".h"))
    return difference


def _export_graph(
    model: Description, actor: Any, normalizer: Normalizer, name: str, out: Path
) -> float:
    format = FORMATS[name]
    # A GPU's TF32 products would differ from any export by more than the tolerance.
    with tf.device("/CPU:0"), tempfile.TemporaryDirectory() as scratch:
        precision = model.observations.precision if format.has_float64 else np.dtype(np.float32)
        trial, path = Trial(model, actor, normalizer), Path(scratch, "export")
        with without_chatter(everything=True):  # converters write pages
            try:
                graph = _graph(PolicyModel(model.policy, actor, normalizer.scaling, precision))
                format.write(graph, path)
                difference = trial.difference(format.open(path), graph)
            except Exception as error:
                raise _failure(format, actor, error) from None
        if not difference <= TOLERANCE:
            fix = "Try another format."
            if precision != model.observations.precision:
                fix = "It rounds these float64 observations to float32; the other formats do not."
            raise RunError(
                f"The {format.title} export differs from the policy by {difference:.1e} of the "
                f"action range, where {TOLERANCE:.0e} is allowed, so nothing is written. {fix}"
            )
        deliver(path, _describe(name, graph, model), out)
    if (count := model.observations.frame_stack) > 1:
        log.warning(
            f"The export takes the latest {count} observations, oldest first, as [batch, {count}, "
            "...]. An episode starts with copies of its first."
        )
    return difference


def _graph(policy: PolicyModel) -> Graph:
    specs = [tf.TensorSpec(x.shape, x.dtype, name) for name, x in policy.inputs.items()]
    flat = keras.Model(list(policy.inputs.values()), policy.model.output)
    return Graph(lambda *inputs: forward(flat, inputs), specs, flat)


def _describe(format: str, graph: Graph, model: Description) -> dict[str, Any]:
    """All that a program needs to feed the export and to read its output."""
    actions = model.actions
    is_box = isinstance(actions.space, spaces.Box)
    sets = model.observations.sets
    has_any_width = sets.chosen is not None and sets.has_any_rows
    shape = actions.space.shape if is_box else (None if has_any_width else actions.width,)
    inputs = [
        {"name": x.name, "key": path, "dtype": x.dtype.name, "shape": x.shape.as_list()}
        for x, path in zip_longest(graph.inputs, (leaf.path for leaf in model.observations.leaves))
    ]
    carried = {
        f"next_{name}": {"name": f"next_{name}", "dtype": "float32", "shape": [None, size]}
        for name, size in shipped_carries(model.policy).items()
    }
    return {
        **_about(format, model),
        "inputs": inputs,
        "output": {"name": graph.output_name, "dtype": "float32", "shape": [None, *(shape or ())]},
        **carried,
        "actions": list(_readings_of(actions, has_any_width)),
    }


def _about(format: str, model: Description) -> dict[str, Any]:
    saved = model.to_json()
    return {
        **{name: saved[name] for name in (*_SHARED, "observation_space", "action_space")},
        "env_kwargs": model.env_keys.get("env_kwargs", {}),
        "env_wrappers": model.env_keys.get("env_wrappers", []),
        "format": format,
    }


def _readings_of(actions: ActionLayout, has_any_width: bool) -> Iterator[dict[str, Any]]:
    """How each span of the flat output becomes a part of the action."""
    heads = iter(actions.heads)
    for path, leaf in leaves(actions.space, "action"):
        rules: list[dict[str, Any]]
        if isinstance(leaf, spaces.Box):
            rules = [{"rule": "value" if leaf.dtype.kind == "f" else "round"}]
        elif isinstance(leaf, spaces.MultiBinary):
            rules = [{"rule": "positive"}]
        else:
            rules = [{"rule": "argmax", "start": int(start)} for start in choices(leaf)[0]]
        for rule in rules:
            columns = next(heads).columns
            stop = None if has_any_width else columns.stop
            yield {"key": path, "columns": [columns.start, stop], **rule}


def _failure(format: Format, actor: keras.Model, error: Exception) -> AgentsError:
    """Converters speak of operations, so the layer is found by exporting each one alone."""
    if isinstance(error, OSError):
        return RunError(f"The export cannot be prepared in {tempfile.gettempdir()} ({error}).")
    if layer := _first_unfit(format, actor):
        return UsageError(
            f"{format.title} cannot hold the layer {layer.name} ({type(layer).__name__}). "
            "Replace that layer, or try another format."
        )
    return UsageError(
        f"{format.title} cannot hold the model {actor.name} ({summary(error)[:400]}). "
        "Try another format."
    )


def _first_unfit(format: Format, model: keras.Model) -> keras.Layer | None:
    for layer in model.layers:
        if not _fits(format, layer):
            inner = _first_unfit(format, layer) if isinstance(layer, keras.Model) else None
            return inner or layer
    return None


def _fits(format: Format, layer: keras.Layer) -> bool:
    shapes = list((layer.get_build_config() or {}).values())
    if len(shapes) != 1 or not shapes[0] or isinstance(layer, keras.layers.InputLayer):
        return True  # it cannot be tried alone
    is_merge = isinstance(shapes[0][0], list | tuple)
    specs = [
        tf.TensorSpec((None, *shape[1:]), name=f"input_{index}")
        for index, shape in enumerate(shapes[0] if is_merge else shapes)
    ]

    def alone(*inputs: tf.Tensor) -> tf.Tensor:
        return keras.tree.flatten(layer(list(inputs) if is_merge else inputs[0]))[0]

    try:
        with tempfile.TemporaryDirectory() as scratch:
            format.write(Graph(alone, specs, layer), path := Path(scratch, "export"))
            format.open(path)({x.name: np.ones((2, *x.shape[1:]), np.float32) for x in specs})
    except Exception:
        return False
    return True
