"""Reinforcement learning for TensorFlow and Keras 3.

Names resolve on first use, so that `--help`, workers and `load_policy` do not import TensorFlow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agents.envs.tasks import register_tasks

if TYPE_CHECKING:
    from agents.agent import Agent as Agent
    from agents.ddpg import DDPGAgent as DDPGAgent
    from agents.deploy.policy import load_policy as load_policy
    from agents.ppo import PPOAgent as PPOAgent
    from agents.td3 import TD3Agent as TD3Agent
    from agents.trpo import TRPOAgent as TRPOAgent

__version__ = "0.1.0"

_HOMES = {
    "Agent": "agents.agent",
    "PPOAgent": "agents.ppo",
    "TRPOAgent": "agents.trpo",
    "DDPGAgent": "agents.ddpg",
    "TD3Agent": "agents.td3",
    "load_policy": "agents.deploy.policy",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'agents' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


register_tasks()
