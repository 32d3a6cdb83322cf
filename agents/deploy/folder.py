"""Reading a model folder. TensorFlow is imported only for an actor that NumPy cannot run."""

import os
from pathlib import Path

from agents.acting.behaviour import Behaviour, Network
from agents.acting.policy import Policy
from agents.deploy.bundle import unpacked
from agents.deploy.description import (
    COPY_AGAIN,
    DESCRIPTION_FILE,
    Description,
    read_description,
    read_log_std,
)
from agents.envs.normalize_wrapper import load_statistics
from agents.errors import UsageError
from agents.migrations.models import has_faulty_recipe
from agents.models.h5_file import H5Model, read_h5
from agents.models.numpy_network import NumpyNetwork, Recipe
from agents.spaces.normalizer import Normalizer
from agents.system.lazy import tf
from agents.system.startup import import_tensorflow
from agents.system.storage import displaced

PathLike = str | os.PathLike[str]


def find_model(path: PathLike) -> Path:
    """The model folder that a path stands for: itself, a run's last, or that in a saved file."""
    path = Path(path).expanduser()
    if path.is_file() and path.suffix in (".keras", ".h5", ".hdf5") and (inner := unpacked(path)):
        return inner
    # `save_model(path)` writes no `last`, and then the latest stands for it.
    is_run = (path / "config.json").exists()
    steps = [] if is_run else [x for x in path.glob("models/*") if x.name.isdecimal()]
    for folder in (path, path / "models" / "last", *sorted(steps, key=lambda x: -int(x.name))):
        for candidate in (folder, displaced(folder.absolute())):
            if any((candidate / name).is_file() for name in (DESCRIPTION_FILE, "actor.h5")):
                return candidate
    inside = sorted(path.glob("models/*/actor.h5")) or sorted(path.glob("*/models/last/actor.h5"))
    fault = (
        "holds no model" if path.is_dir() else "is a file" if path.exists() else "does not exist"
    )
    example = f", such as {inside[-1].parent}" if inside else ""
    raise UsageError(f"{path} {fault}. Give a run folder or a model folder{example}.")


def read_normalizer(folder: Path, description: Description) -> Normalizer:
    normalizer = Normalizer(description.observations)
    load_statistics(normalizer, folder / "env.npz")
    return normalizer


def read_policy(folder: Path) -> Policy | None:
    """None if only the user's own code knows the actor's layers."""
    of, actor = read_description(folder), read_h5(folder / "actor.h5")
    policy = of.policy
    read_log_std(folder)  # a folder that is not whole shows now
    if actor.architecture is None and policy.recipe is None:
        return None
    scaling = read_normalizer(folder, of).scaling
    try:
        network = _network(actor, policy.recipe)
        shape = network(policy.blank_inputs(1)).shape
    except UsageError:
        raise
    except (LookupError, TypeError, ValueError):
        shape = ()
    carried = sum(held.size for held in policy.blank(1, "network").values())
    if shape != (1, of.actions.score_size + carried):
        raise UsageError(f"{actor.path} is another model's file. {COPY_AGAIN}")
    return Policy(Behaviour(policy, scaling, network))


def _network(actor: H5Model, recipe: Recipe | None) -> Network:
    if recipe is not None and not has_faulty_recipe(str(actor.architecture)):
        return NumpyNetwork(recipe, actor.weights)
    import_tensorflow()
    from agents.compiler.program import Program
    from agents.models.networks import forward

    with tf.device("/CPU:0"):
        model = actor.load()
    return Program(lambda inputs: forward(model, inputs), "/CPU:0", jit_compile=False)
