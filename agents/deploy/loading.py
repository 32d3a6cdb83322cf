"""A model folder's weights and statistics, put into an agent's own."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from agents.acting.description import PolicyDescription
from agents.deploy.description import DESCRIPTION_FILE, Description, read_description, read_log_std
from agents.envs.normalize_wrapper import load_statistics
from agents.errors import UsageError
from agents.models.h5_file import H5Model, read_h5
from agents.models.h5_writer import stored_variables
from agents.models.networks import forward
from agents.spaces.normalizer import Normalizer

_SAME_LAYERS = (
    "Use the hidden_sizes, activation, models, critic_layer_norm, critic_batch_norm or dueling of "
    "its training."
)


def load_into(
    folder: Path,
    policy: PolicyDescription,
    networks: Mapping[str, keras.Model],
    normalizer: Normalizer,
    log_std: Any,
    any_bounds: bool = False,
) -> Description | None:
    """Gives the folder's description. One from Keras 2 has none."""
    description, loaded = None, copy.deepcopy(normalizer)
    if any((folder / name).exists() for name in (DESCRIPTION_FILE, "env.npz")):
        _check_description(description := read_description(folder), policy, folder, any_bounds)
        load_statistics(loaded, folder / "env.npz")
    else:
        loaded.restore({**loaded.state(), "norm_obs": False})
    stored = {
        name: read_h5(folder / f"{name}.h5")
        for name in networks
        if name in ("actor", "critic") or (folder / f"{name}.h5").exists()
    }
    if (folder / "policy.h5").exists():
        read_h5(folder / "policy.h5")  # damage or code shows now, not when it is shipped
    saved, size = read_log_std(folder), log_std.shape[0]
    if size and len(saved) not in (1, size):
        raise UsageError(
            f"{folder / 'logstd.npy'} holds {len(saved)} values, and this agent has {size}. "
            "Use the environment and the shared_log_std of its training."
        )
    for name, model in stored.items():
        _copy_weights(model, networks[name])
    log_std.assign(np.resize(saved, size))
    normalizer.restore(loaded.state())
    return description


def _check_description(
    saved: Description, own: PolicyDescription, folder: Path, any_bounds: bool
) -> None:
    trained, wanted = (
        (x.task.unread_keys, x.task.observations.previous_action) for x in (saved.policy, own)
    )
    if trained != wanted:
        names = ("critic_only", "max_action_change", "action_change_penalty")
        keys = ", ".join(f"{x}={saved.config.get(x)!r}" for x in names)
        raise UsageError(f"{folder} was trained with {keys}. Set that here too.")
    if saved.observations.sets != own.task.observations.sets:
        keys = ", ".join(f"{x}={saved.config.get(x)!r}" for x in ("sets", "choose_from"))
        raise UsageError(f"{folder} was trained with {keys}. Set that here too, with its networks.")
    saved.check_spaces(own.task.observations.space, own.actions.space, folder, any_bounds)
    if saved.policy.at("network") != own.at("network"):
        keys = " and ".join(f"{x}={saved.config.get(x)!r}" for x in ("memory", "memory_size"))
        raise UsageError(f"{folder} was trained with {keys}. Set that here too.")
    carries, ours = (
        [x for x in of.at("action") if x != of.change_limit] for of in (saved.policy, own)
    )
    if carries != ours:
        raise UsageError(f"{folder} acts with the carries {carries}. Load it with its own agent.")
    before, now = saved.policy.to_json(), own.to_json()
    if before["heads"] != now["heads"]:
        raise UsageError(
            f"{folder} is a model of {saved.algorithm}, with the action heads "
            f"{before['heads'] or 'of PPO'}. This agent reads its actor's outputs in another way."
        )
    for name in ("scale_actions", "join_frames", "frame_stack"):
        if before[name] != now[name]:
            raise UsageError(f"{folder} was trained with {name}={before[name]}. Set that here too.")


def _copy_weights(stored: H5Model, network: keras.Model) -> None:
    variables = stored_variables(network)
    found, wanted = ([tuple(item.shape) for item in of] for of in (stored.weights, variables))
    if found != wanted:
        raise UsageError(
            f"{stored.path} has weights of shapes {found}, but this agent's are {wanted}. "
            f"{_SAME_LAYERS}"
        )
    for variable, weight in zip(variables, stored.weights, strict=True):
        variable.assign(weight)
    if stored.architecture and not _agree(stored.load(), network):
        raise UsageError(f"{stored.path} has other layers than this agent. {_SAME_LAYERS}")


def _agree(stored: Any, network: keras.Model) -> bool:
    """Equal shapes can hide another activation."""
    rng = np.random.default_rng(0)
    shapes = ([side or 4 for side in x.shape] for x in stored.inputs)
    probe = [tf.constant(rng.normal(size=shape), tf.float32) for shape in shapes]
    expected, found = (np.asarray(forward(model, probe)) for model in (stored, network))
    return bool(np.abs(expected - found).max() <= 1e-3 * np.abs(expected).max())
