"""The algorithms by name. Each is imported when it is asked for, and TensorFlow with it."""

from importlib import import_module
from typing import Any

from agents.errors import UsageError

# module: class
ALGORITHMS = {
    "ppo": "PPOAgent",
    "trpo": "TRPOAgent",
    "ddpg": "DDPGAgent",
    "td3": "TD3Agent",
    "sac": "SACAgent",
    "dqn": "DQNAgent",
    "lbpo": "LBPOAgent",
    "ppo_lagrangian": "PPOLagrangianAgent",
    "cpo": "CPOAgent",
}


def agent_class(algorithm: str) -> Any:
    """The class of an algorithm, by its module's name, such as 'ppo'."""
    if algorithm not in ALGORITHMS:
        raise UsageError(f"Unknown algorithm {algorithm!r}. Choose from: {', '.join(ALGORITHMS)}.")
    return getattr(import_module(f"agents.{algorithm}"), ALGORITHMS[algorithm])
