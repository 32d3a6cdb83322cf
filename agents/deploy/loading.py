"""Model folders as snapshots."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from agents.deploy.description import DESCRIPTION_FILE, Description, read_description
from agents.deploy.folder import read_log_std, read_normalizer, read_policy
from agents.deploy.snapshot import Snapshot
from agents.envs.normalize_wrapper import load_moments
from agents.errors import UsageError
from agents.models.h5_reader import H5Model, read_h5
from agents.models.h5_writer import stored_variables
from agents.models.networks import forward

_SAME_LAYERS = (
    "Use the hidden_sizes, activation, models, and critic_layer_norm or dueling of its training."
)


def load_actor(folder: Path) -> Snapshot | None:
    """A snapshot with the actor alone, or None if only the user's own code knows its layers."""
    description, actor = read_description(folder), read_h5(folder / "actor.h5")
    if not actor.has_architecture:
        return None
    read_policy(folder)  # refuses files that do not belong together
    normalizer = read_normalizer(folder, description)
    with tf.device("/CPU:0"):
        return Snapshot(description, {"actor": actor.load()}, normalizer, read_log_std(folder))


def load_into(own: Snapshot, folder: Path, any_bounds: bool = False) -> Snapshot:
    """The folder's snapshot, with its weights put into the networks of `own`."""
    description, normalizer = replace(own.description, extras={}), copy.deepcopy(own.normalizer)
    if any((folder / name).exists() for name in (DESCRIPTION_FILE, "env.npz")):
        description = read_description(folder)
        _check_description(description, own.description, folder, any_bounds)
        load_moments(normalizer, folder / "env.npz")
    else:  # folders from Keras 2 have only the two networks and the log-std
        normalizer.restore({**normalizer.state(), "norm_obs": False})
    stored = {
        name: read_h5(folder / f"{name}.h5")
        for name in own.networks
        if name in ("actor", "critic") or (folder / f"{name}.h5").exists()
    }
    if (folder / "policy.h5").exists():
        read_h5(folder / "policy.h5")  # damage or code shows now, not when it is shipped
    log_std = read_log_std(folder)
    if len(log_std) not in (1, len(own.log_std)):
        raise UsageError(
            f"{folder / 'logstd.npy'} holds {len(log_std)} values, and this agent has "
            f"{len(own.log_std)}. Use the environment and the shared_log_std of its training."
        )
    for name, model in stored.items():
        _copy_weights(model, own.networks[name])
    networks = {name: own.networks[name] for name in stored}
    return Snapshot(description, networks, normalizer, np.broadcast_to(log_std, own.log_std.shape))


def _check_description(
    saved: Description, own: Description, folder: Path, any_bounds: bool
) -> None:
    saved.check_spaces(own.observations.space, own.actions.space, folder, any_bounds)
    if saved.memory_width != own.memory_width:
        keys = " and ".join(f"{x}={saved.config.get(x)!r}" for x in ("memory", "memory_size"))
        raise UsageError(f"{folder} was trained with {keys}. Set that here too.")
    before, now = saved.to_json(), own.to_json()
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
    if stored.has_architecture and not _agree(stored.load(), network):
        raise UsageError(f"{stored.path} has other layers than this agent. {_SAME_LAYERS}")


def _agree(stored: Any, network: keras.Model) -> bool:
    """Equal shapes can hide another activation."""
    rng = np.random.default_rng(0)
    probe = [tf.constant(rng.normal(size=(4, *x.shape[1:])), tf.float32) for x in stored.inputs]
    expected, found = (np.asarray(forward(model, probe)) for model in (stored, network))
    return bool(np.abs(expected - found).max() <= 1e-3 * np.abs(expected).max())
