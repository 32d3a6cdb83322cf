"""Reinforcement learning for TensorFlow and Keras 3.

Names resolve on first use, so that `--help`, workers and `load_policy` do not import TensorFlow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agents.algorithms import ALGORITHMS, agent_class
from agents.envs.tasks import register_tasks
from agents.errors import UsageError
from agents.system.startup import set_tensorflow_defaults
from agents.version import __version__

if TYPE_CHECKING:
    from agents.agent import Agent
    from agents.cpo import CPOAgent
    from agents.ddpg import DDPGAgent
    from agents.diagnosis.report import diagnose_run
    from agents.dqn import DQNAgent
    from agents.export import export_policy
    from agents.fitted.simulator import fit_simulator
    from agents.jobs.cluster import on_ray
    from agents.lbpo import LBPOAgent
    from agents.ppo import PPOAgent
    from agents.ppo_lagrangian import PPOLagrangianAgent
    from agents.sac import SACAgent
    from agents.saved_policy import load_policy
    from agents.scoring import evaluate_policy
    from agents.td3 import TD3Agent
    from agents.trpo import TRPOAgent

_HOMES = {
    "Agent": "agent",
    **{name: module for module, name in ALGORITHMS.items()},
    "evaluate_policy": "scoring",
    "diagnose_run": "diagnosis.report",
    "fit_simulator": "fitted.simulator",
    "load_policy": "saved_policy",
    "export_policy": "export",
    "on_ray": "jobs.cluster",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'agents' has no attribute {name!r}")
    return getattr(import_module(f"agents.{_HOMES[name]}"), name)


register_tasks()
set_tensorflow_defaults()
