"""From a snapshot to a checked export."""

import logging
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from agents.deploy.destination import deliver
from agents.deploy.export_check import TOLERANCE, Trial
from agents.deploy.export_description import describe_export, left_outside
from agents.deploy.formats import FORMATS, Format, Graph
from agents.deploy.policy_model import PolicyModel
from agents.deploy.snapshot import Snapshot
from agents.errors import AgentsError, RunError, UsageError, summary
from agents.models.networks import forward
from agents.system.startup import without_chatter

log = logging.getLogger("agents")


def export(snapshot: Snapshot, name: str, out: Path) -> float:
    """Write in the format of that name, and give the largest difference from the policy."""
    format, model = FORMATS[name], snapshot.description
    actor = snapshot.networks["actor"]
    # A GPU's TF32 products would differ from any export by more than the tolerance.
    with tf.device("/CPU:0"), tempfile.TemporaryDirectory() as scratch:
        precision = model.observations.precision if format.has_float64 else np.dtype(np.float32)
        trial, path = Trial(snapshot), Path(scratch, "export")
        with without_chatter(everything=True):  # converters write pages
            try:
                graph = _graph(PolicyModel(snapshot, precision))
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
        deliver(path, describe_export(name, graph, model), out)
    for note in left_outside(model):
        log.warning(note)
    return difference


def _graph(policy: PolicyModel) -> Graph:
    specs = [tf.TensorSpec(x.shape, x.dtype, name) for name, x in policy.inputs.items()]
    flat = keras.Model(list(policy.inputs.values()), policy.model.output)
    return Graph(lambda *inputs: forward(flat, inputs), specs, flat)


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
