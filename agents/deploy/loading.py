"""A model folder's weights and moments, put into an agent."""

import copy
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import tensorflow as tf

from agents.deploy.folder import DESCRIPTION_FILE, read_description, read_log_std
from agents.envs.normalize_wrapper import load_moments
from agents.errors import UsageError
from agents.models.h5_reader import H5Model, read_h5
from agents.models.h5_writer import stored_variables
from agents.models.networks import forward

if TYPE_CHECKING:
    from agents.agent import Agent

log = logging.getLogger("agents")

_SAME_LAYERS = "Use the hidden_sizes, activation, critic_layer_norm and models of its training."


def load_into(agent: "Agent", folder: Path) -> None:
    """Load all of it, or leave the agent as it was."""
    # Folders from Keras 2 have only the two networks and the log-std.
    is_bare = not any((folder / name).exists() for name in (DESCRIPTION_FILE, "env.npz"))
    normalizer = copy.deepcopy(agent.normalizer)
    if is_bare:
        normalizer.restore({**normalizer.state(), "norm_obs": False})
    else:
        _check_description(agent, folder)
        load_moments(normalizer, folder / "env.npz")
    networks = {
        name: (network, read_h5(folder / f"{name}.h5"))
        for name, network in agent.saved_networks().items()
        if name in ("actor", "critic") or (folder / f"{name}.h5").exists()
    }
    if (folder / "policy.h5").exists():
        read_h5(folder / "policy.h5")  # damage or code shows now, not when it is shipped
    log_std = _fitting_log_std(agent, folder)
    before = agent.get_weights()
    try:
        for network, stored in networks.values():
            _copy_weights(stored, network)
    except UsageError:
        agent.set_weights(before)
        raise
    agent.log_std_stateless.assign(log_std)
    if normalizer.norm_obs != agent.normalizer.norm_obs:
        log.warning(
            f"Observations are {'' if normalizer.norm_obs else 'not '}normalised from here on, "
            f"since the model in {folder} was trained that way."
        )
    agent.normalizer.restore(normalizer.state())


def _check_description(agent: "Agent", folder: Path) -> None:
    description = read_description(folder)
    description.check_spaces(agent.observations.space, agent.actions.space, folder)
    if description.actions.scale_actions != agent.actions.scale_actions:
        raise UsageError(
            f"{folder} was trained with scale_actions={description.actions.scale_actions}. "
            "Set that in this config too."
        )


def _fitting_log_std(agent: "Agent", folder: Path) -> np.ndarray:
    log_std, shape = read_log_std(folder), tuple(agent.log_std_stateless.shape)
    if len(log_std) != 1 and log_std.shape != shape:
        raise UsageError(
            f"{folder / 'logstd.npy'} holds {len(log_std)} values, and this agent has {shape[0]}. "
            "Use the environment and the shared_log_std that it was trained with."
        )
    return np.broadcast_to(log_std, shape)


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
