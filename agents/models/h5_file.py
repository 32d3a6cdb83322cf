"""Keras' h5 files as data: without Keras, and without HDF5's locks.

A child process that starts while a file is open, as a tracker's may, keeps its lock after we have
closed it. HDF5 takes and heeds no lock when it is given a file object in place of a path.
"""

import io
import json
import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from agents.errors import UsageError
from agents.system.memory import check_fits
from agents.system.storage import refusing_damage

_CODE_CLASSES = {"Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"}
# Settings that came after Keras 3.12, with their defaults. An older Keras refuses even those.
_NEW_SETTINGS = [
    *((name, None) for name in ("quantization_config", "input_axes", "output_axes")),
    *(("optional", False), ("renorm", False), ("renorm_clipping", None), ("renorm_momentum", 0.99)),
]


@dataclass(frozen=True)
class H5Model:
    path: Path
    weights: list[np.ndarray]
    architecture: str | bytes | None  # as JSON; None if the file holds weights alone

    def load(self) -> Any:
        """The Keras model. This imports TensorFlow."""
        import keras

        try:
            with tempfile.TemporaryDirectory() as folder:
                drop_new_settings(copy := shutil.copyfile(self.path, Path(folder, "model.h5")))
                return keras.models.load_model(copy, compile=False, safe_mode=True)
        except Exception as error:
            raise UsageError(
                f"Keras cannot rebuild {self.path} ({str(error)[:200]}). "
                "Use a file of built-in layers, saved as a whole model."
            ) from None


@contextmanager
def reading(path: Path) -> Iterator[h5py.File]:
    with path.open("rb") as stream, h5py.File(stream, "r") as file:
        yield file


@contextmanager
def editing(scratch: Path) -> Iterator[h5py.File]:
    """Change a file that nobody else reads yet."""
    content = io.BytesIO(scratch.read_bytes())
    with h5py.File(content, "r+") as file:
        yield file
    scratch.unlink()  # any lock from Keras' writing stays with the old file
    scratch.write_bytes(content.getbuffer())


def read_h5(path: Path) -> H5Model:
    """Read a model file, and refuse it if it holds code."""
    fix = "Copy the whole model folder again, or use another saved model."
    fault = "is damaged" if path.exists() else "is missing"
    with refusing_damage(path, fix, fault), reading(path) as file:
        architecture = file.attrs.get("model_config")
        weights = read_datasets(list(weight_datasets(file)), path)
        code = code_in(json.loads(architecture)) if architecture is not None else None
    if code:
        raise UsageError(
            f"{path} holds code ({code}), so it is not opened. "
            "Save the model again with built-in Keras layers only."
        )
    return H5Model(path, weights, architecture)


def read_datasets(datasets: list[h5py.Dataset], path: Path) -> list[np.ndarray]:
    """Finite numbers. A file of a few bytes can declare a dataset of any size."""
    size = sum(math.prod(x.shape) * x.dtype.itemsize for x in datasets)
    check_fits(2 * size, path, "Free some memory, or use another saved model.")  # and a copy
    arrays = [x[()] for x in datasets if x.dtype.kind in "fiub"]
    if len(arrays) < len(datasets) or not all(np.isfinite(x).all() for x in arrays):
        raise ValueError("its weights are not all finite numbers")
    return arrays


def drop_new_settings(path: Path) -> None:
    """Let every Keras that we support open the file."""

    def older(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return dict(pair for pair in pairs if pair not in _NEW_SETTINGS)

    with editing(path) as file:
        architecture = json.loads(file.attrs["model_config"], object_pairs_hook=older)
        file.attrs["model_config"] = json.dumps(architecture)


def weight_datasets(file: h5py.File) -> Iterator[h5py.Dataset]:
    """The file's weights, in the order in which Keras stores them."""
    root = member(file, "model_weights") if "model_weights" in file else file
    top_level = ["top_level_model_weights"] if "top_level_model_weights" in root else []
    for layer in [*root.attrs["layer_names"], *top_level]:
        group = member(root, layer)
        for name in group.attrs["weight_names"]:
            yield own_dataset(group, name)


def code_in(config: Any) -> str | None:
    """The first thing in an architecture that would run or import code from outside Keras."""
    if isinstance(config, dict):
        if str(config.get("class_name")) in _CODE_CLASSES:
            return f"a {config['class_name'].strip('_')} layer"
        if str(config.get("module") or "keras").split(".")[0] not in ("keras", "builtins"):
            return f"an import of {config['module']}"
        config = list(config.values())
    return next(filter(None, map(code_in, config)), None) if isinstance(config, list) else None


def own_dataset(group: h5py.Group, name: str | bytes) -> h5py.Dataset:
    dataset = member(group, name)
    if dataset.external or dataset.is_virtual:
        raise ValueError("it points to other files")
    return dataset


def member(group: h5py.Group, name: str | bytes) -> Any:
    if isinstance(group.get(name, getlink=True), h5py.ExternalLink):
        raise ValueError("it points to other files")
    return group[name]
