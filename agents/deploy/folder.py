"""Reading a model folder. TensorFlow is imported only for an actor that NumPy cannot run."""

import os
import re
from pathlib import Path

import numpy as np

from agents.acting.behaviour import Network
from agents.acting.policy import Policy
from agents.deploy.bundle import unpacked
from agents.deploy.description import COPY_AGAIN, DESCRIPTION_FILE, Description, read_description
from agents.envs.normalize_wrapper import load_moments
from agents.errors import UsageError
from agents.models.h5_reader import H5Model, read_h5
from agents.models.numpy_network import NumpyNetwork
from agents.spaces.normalizer import Normalizer
from agents.system.startup import import_tensorflow
from agents.system.storage import displaced

PathLike = str | os.PathLike[str]

# A model of format 1 can have a recipe that ignores these settings.
_MISREAD = re.compile(r'"dilation_rate": (?!\[1(, 1)?\])|"data_format": "channels_first"')


def find_model(path: PathLike) -> Path:
    """The model folder that a path stands for: itself, a run's last, or that in a saved file."""
    path = Path(path).expanduser()
    if path.is_file() and path.suffix in (".keras", ".h5", ".hdf5") and (inner := unpacked(path)):
        return inner
    for folder in (path, path / "models" / "last"):
        for candidate in (folder, displaced(folder.absolute())):
            if any((candidate / name).is_file() for name in (DESCRIPTION_FILE, "actor.h5")):
                return candidate
    inside = sorted(path.glob("models/*/actor.h5")) or sorted(path.glob("*/models/last/actor.h5"))
    fault = (
        "holds no model" if path.is_dir() else "is a file" if path.exists() else "does not exist"
    )
    example = f", such as {inside[-1].parent}" if inside else ""
    raise UsageError(f"{path} {fault}. Give a run folder or a model folder{example}.")


def read_log_std(folder: Path) -> np.ndarray:
    file = folder / "logstd.npy"
    try:
        with file.open("rb") as stream:
            log_std = np.lib.format.read_array(stream, allow_pickle=False)
        return np.asarray_chkfinite(log_std, np.float32).ravel()
    except (OSError, ValueError, EOFError) as error:
        raise UsageError(
            f"{file} is missing, damaged or holds code ({error}). {COPY_AGAIN}"
        ) from None


def read_normalizer(folder: Path, description: Description) -> Normalizer:
    normalizer = Normalizer(description.observations)
    load_moments(normalizer, folder / "env.npz")
    return normalizer


def read_policy(folder: Path) -> Policy | None:
    """None if only the user's own code knows the actor's layers."""
    of, actor = read_description(folder), read_h5(folder / "actor.h5")
    log_std = read_log_std(folder)
    if not actor.has_architecture and of.recipe is None:
        return None
    scaling, blank = read_normalizer(folder, of).scaling, of.observations.allocate(1)
    try:
        network = _network(actor, of)
        memory = [np.zeros((1, of.memory_width), np.float32)] * bool(of.memory_width)
        shape = network((*scaling(blank), *memory)).shape
    except UsageError:
        raise
    except (LookupError, TypeError, ValueError):
        shape = ()
    if shape != (1, of.actions.score_size + of.memory_width):
        raise UsageError(f"{actor.path} is another model's file. {COPY_AGAIN}")
    if len(log_std) not in (1, of.actions.log_std_size):
        raise UsageError(f"{folder / 'logstd.npy'} is another model's file. {COPY_AGAIN}")
    return Policy(
        of.observations,
        of.actions,
        scaling,
        network,
        log_std,
        of.noise_memory,
        of.memory_width,
        of.action_mask,
    )


def _network(actor: H5Model, description: Description) -> Network:
    if description.recipe is not None and not _MISREAD.search(str(actor.architecture)):
        return NumpyNetwork(description.recipe, actor.weights)
    import_tensorflow()
    import tensorflow as tf

    from agents.compiler.program import Program
    from agents.models.networks import forward

    with tf.device("/CPU:0"):
        model = actor.load()
    return Program(lambda inputs: forward(model, inputs), "/CPU:0", jit_compile=False)
