"""Environments: making them, their adapters to one batch interface, and wrappers."""

from agents.envs.batch import EnvBatch, Outcome
from agents.envs.callback import from_callback
from agents.envs.compiled import CompiledEnv, Step
from agents.envs.costs import CostWrapper, VelocityLimit
from agents.envs.normalize_wrapper import NormalizeWrapper

__all__ = [
    "CompiledEnv",
    "CostWrapper",
    "EnvBatch",
    "NormalizeWrapper",
    "Outcome",
    "Step",
    "VelocityLimit",
    "from_callback",
]
