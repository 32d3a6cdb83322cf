"""Agents that are quick to build and to train, and ways to look into them."""

import csv

import numpy as np
import pytest
import tensorflow as tf

import agents
from agents.config import LinearSchedule

_ON_POLICY = {"rollout": 16, "batchsize": 16}
_OFF_POLICY = {"block_steps": 2, "transitions_per_step": 8, "warmup_steps": 16, "batchsize": 8}
_OFF_POLICY |= {"buffer_size": 1000, "eval_interval": None}
# Constant, so that a run which is extended equals one that was that long from the start.
_OFF_POLICY |= {"learning_rate": 1e-3, "n_step": 1}
_NOISY = _OFF_POLICY | {"noise_sigma": 0.2}
_OWN_KEYS = {
    "ppo": _ON_POLICY | {"epochs": 1, "learning_rate": 3e-4},
    "ppo_lagrangian": _ON_POLICY | {"epochs": 1, "cost_limit": 3},
    "trpo": _ON_POLICY | {"critic_epochs": 1, "cg_iters": 3, "max_kl": 0.01, "learning_rate": 3e-4},
    "lbpo": {"rollout": 32, "critic_steps": 2, "cg_iters": 3, "cost_limit": 8},
    "cpo": _ON_POLICY | {"critic_epochs": 1, "cg_iters": 3, "cost_limit": 3},
    "ddpg": _NOISY,
    "td3": _NOISY,
    "sac": _OFF_POLICY,
    "dqn": _OFF_POLICY | {"environment": "tests.probes:Steered", "target_update_interval": 24},
}
_OWN_KEYS["lbpo"] |= {"max_kl": 0.03, "noise_sigma": 0.3}
_OWN_KEYS["cpo"] |= {"max_kl": 0.01, "learning_rate": 1e-3}
_OWN_KEYS["ppo_lagrangian"] |= {"learning_rate": 3e-4}
_OWN_KEYS["dqn"]["exploration_rate"] = LinearSchedule(1.0, 0.05, 10_000)
ALGORITHMS = list(_OWN_KEYS)
FOR_A_BOX = [name for name in ALGORITHMS if name != "dqn"]


def long(*values):
    """A case of a parametrised test that only `pytest -m long` runs."""
    return pytest.param(*values, marks=pytest.mark.long)


def small_cfg(algorithm="ppo", **keys):
    common = {"environment": "tests.probes:Drift", "hidden_sizes": (5,), "total_steps": 32}
    return common | {"log_dir": None, "tb_log_graph": False} | _OWN_KEYS[algorithm] | keys


def on_own_schedules(algorithm, **keys):
    """A small config that leaves rates and noise to the defaults."""
    left_out = ("learning_rate", "n_step", "max_kl", "noise_sigma", "exploration_rate")
    return {k: x for k, x in small_cfg(algorithm).items() if k not in left_out} | keys


def small(algorithm="ppo", run_dir=None, **keys):
    return agents.agent_class(algorithm)(small_cfg(algorithm, **keys), run_dir=run_dir, quiet=True)


def rollout(agent):
    """The agent's next transitions, and the settings that go with them."""
    settings = agent.config.settings_at(agent.step)
    with agent.rollouts.running():
        return agent.rollouts.collect(agent.step, agent.exploration(settings), settings), settings


def flat(tensors):
    return np.concatenate([np.ravel(tf.convert_to_tensor(tensor)) for tensor in tensors])


def rows_without_times(run_dir):
    with (run_dir / "progress.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return [{**row, "steps_per_second": None, "wall_seconds": None} for row in rows]


def assert_same(one, other):
    """Two nests of arrays are equal to the bit."""
    tf.nest.assert_same_structure(one, other)
    for first, second in zip(tf.nest.flatten(one), tf.nest.flatten(other), strict=True):
        np.testing.assert_array_equal(first, second)
