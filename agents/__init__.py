"""Reinforcement learning for TensorFlow and Keras 3.

Names resolve on first use, so that `--help`, workers and `load_policy` do not import TensorFlow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agents.envs.tasks import register_tasks
from agents.errors import UsageError
from agents.startup import import_tensorflow

if TYPE_CHECKING:
    from agents.agent import Agent as Agent
    from agents.ddpg import DDPGAgent as DDPGAgent
    from agents.deploy.policy import load_policy as load_policy
    from agents.export import export_policy as export_policy
    from agents.lbpo import LBPOAgent as LBPOAgent
    from agents.ppo import PPOAgent as PPOAgent
    from agents.ppo_lagrangian import PPOLagrangianAgent as PPOLagrangianAgent
    from agents.td3 import TD3Agent as TD3Agent
    from agents.trpo import TRPOAgent as TRPOAgent

__version__ = "0.1.0"

_HOMES = {
    "Agent": "agents.agent",
    "PPOAgent": "agents.ppo",
    "TRPOAgent": "agents.trpo",
    "DDPGAgent": "agents.ddpg",
    "TD3Agent": "agents.td3",
    "LBPOAgent": "agents.lbpo",
    "PPOLagrangianAgent": "agents.ppo_lagrangian",
    "load_policy": "agents.deploy.policy",
    "export_policy": "agents.export",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'agents' has no attribute {name!r}")
    if name.endswith("Agent"):
        import_tensorflow()
    return getattr(import_module(_HOMES[name]), name)


def agent_class(algorithm: str) -> "type[Agent]":
    """The class of an algorithm, by its module's name, such as 'ppo'."""
    known = {home.removeprefix("agents."): name for name, home in _HOMES.items()}
    known = {
        module: name
        for module, name in known.items()
        if name.removesuffix("Agent") not in ("", name)
    }
    if algorithm not in known:
        raise UsageError(f"Unknown algorithm {algorithm!r}. Choose from: {', '.join(known)}.")
    return __getattr__(known[algorithm])


register_tasks()
