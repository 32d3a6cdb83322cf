"""From a model folder to a checked export."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from agents.deploy.destination import deliver
from agents.deploy.export_check import TOLERANCE, Trial
from agents.deploy.export_description import describe_export
from agents.deploy.folder import Description, read_description
from agents.deploy.formats import FORMATS, Format
from agents.deploy.policy import load_policy, rebuilt_agent
from agents.deploy.policy_graph import Graph, policy_graph
from agents.envs.normalize_wrapper import load_moments
from agents.envs.normalizer import Normalizer
from agents.errors import AgentsError, RunError, UsageError, summary
from agents.models.h5_reader import read_h5
from agents.startup import without_chatter


def export(folder: Path, name: str, out: Path, cfg: Mapping[str, Any] | None) -> float:
    """Write in the format of that name, and give the largest difference from the policy."""
    format, model = FORMATS[name], read_description(folder)
    with without_chatter():
        tf.config.list_logical_devices()
    # A GPU's TF32 products would differ from any export by more than the tolerance.
    with tf.device("/CPU:0"), tempfile.TemporaryDirectory() as scratch:
        actor, normalizer = _load(folder, model, cfg)
        precision = model.observations.precision if format.has_float64 else np.dtype(np.float32)
        graph = policy_graph(
            actor, model.observations, model.actions, normalizer.scaling, precision
        )
        trial, path = Trial(actor, normalizer, model.actions), Path(scratch, "export")
        with _silenced():
            try:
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
    return difference


def _load(
    folder: Path, model: Description, cfg: Mapping[str, Any] | None
) -> tuple[keras.Model, Normalizer]:
    stored = read_h5(folder / "actor.h5")
    if not stored.has_architecture:
        agent = rebuilt_agent(folder, model, cfg)
        return agent.actor, agent.normalizer
    load_policy(folder)  # refuses files that do not belong together
    normalizer = Normalizer(model.observations)
    load_moments(normalizer, folder / "env.npz")
    return stored.load(), normalizer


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
    if len(shapes) != 1 or isinstance(layer, keras.layers.InputLayer):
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


@contextmanager
def _silenced() -> Iterator[None]:
    """Converters write pages to standard error. TF_CPP_MIN_LOG_LEVEL=0 lets them."""
    with os.fdopen(os.dup(2), "wb") as terminal, Path(os.devnull).open("wb") as nowhere:
        sys.stderr.flush()
        if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "0":
            os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(terminal.fileno(), 2)
