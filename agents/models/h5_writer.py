"""Writing Keras' h5 files, many times over."""

import io
import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np
import tensorflow as tf

from agents.models.h5_file import drop_new_settings, read_h5, weight_datasets


def stored_variables(model: keras.Model) -> list[Any]:
    """A model's weights, in the order of its h5 file."""
    inner = [
        variable
        for layer in model.layers
        for variable in layer.trainable_weights + layer.non_trainable_weights
    ]
    in_layers = set(map(id, inner))
    return inner + [variable for variable in model.weights if id(variable) not in in_layers]


class WeightReader:
    """Many variables in one call. For a 64x64 actor, it is 2.7x as fast as their `numpy()`."""

    def __init__(self, variables: Sequence[Any]) -> None:
        inner = [variable.value for variable in variables]
        self._device = inner[0].device if inner else None
        with tf.init_scope():
            read = tf.function(lambda: [x.read_value() for x in inner], autograph=False)
            self._concrete = read.get_concrete_function()

    def __call__(self) -> list[np.ndarray]:
        concrete = self._concrete
        with tf.device(self._device):  # or else it would wake the first GPU
            values = concrete.inference_fn.call_flat(*concrete.captured_inputs)
        return [np.asarray(value.numpy()) for value in values or ()]


class H5Writer:
    """One model as the bytes of an h5 file.

    Keras takes tens of milliseconds to write one, as long as thousands of steps of training. So it
    writes the file once, and later weights are copied over the old ones.
    """

    def __init__(self, model: keras.Model, whole: bool = True) -> None:
        """Store the architecture too if `whole`, and else the weights alone."""
        self._variables = stored_variables(model)
        if whole:
            with _saved(model) as path:
                self._template = path.read_bytes()
        else:
            self._template = _weights_file(self._variables)
        with h5py.File(io.BytesIO(self._template), "r") as file:
            self._offsets = [dataset.id.get_offset() for dataset in weight_datasets(file)]

    def render(self, weights: dict[int, np.ndarray]) -> bytes:
        """The file with these weights, which are given by their variables' `id`."""
        content = bytearray(self._template)
        for offset, variable in zip(self._offsets, self._variables, strict=True):
            if offset is not None:  # an empty weight has no place in the file
                values = weights[id(variable)].tobytes()
                content[offset : offset + len(values)] = values
        return bytes(content)


def why_not_plain(model: keras.Model) -> str | None:
    """Why stock Keras could not load the model from an h5 file, or None if it could."""
    for part in model._flatten_layers():
        if isinstance(part, keras.layers.Lambda):
            return f"{part.name} is a Lambda layer"
        if not type(part).__module__.startswith("keras."):
            return f"{type(part).__name__} is a class of your own"
    try:
        with _saved(model) as path:
            read_h5(path).load()
    except Exception:
        return "it uses a keras.ops call or a function of your own"
    return None


@contextmanager
def _saved(model: keras.Model) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder, _absl_silenced():
        path = Path(folder, "model.h5")
        keras.saving.save_model(model, path, include_optimizer=False)
        drop_new_settings(path)
        yield path


@contextmanager
def _absl_silenced() -> Iterator[None]:
    """It warns that h5 is a legacy format, and configures a root logger that has no handler."""
    absl, placeholder = logging.getLogger("absl"), logging.NullHandler()
    was_disabled, absl.disabled = absl.disabled, True
    logging.root.addHandler(placeholder)
    try:
        yield
    finally:
        absl.disabled = was_disabled
        logging.root.removeHandler(placeholder)


def _weights_file(variables: list[Any]) -> bytes:
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.attrs["layer_names"] = ["weights"]
        group = file.create_group("weights")
        group.attrs["weight_names"] = np.array([str(i) for i in range(len(variables))], "S")
        for index, variable in enumerate(variables):
            group[str(index)] = variable.numpy()
    return content.getvalue()
