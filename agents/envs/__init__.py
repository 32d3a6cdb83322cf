"""Environments: their spaces, normalisation, wrappers and compiled form. No TensorFlow here."""

from agents.envs.compiled import CompiledEnv, Step
from agents.envs.costs import CostWrapper, VelocityLimit
from agents.envs.normalize_wrapper import NormalizeWrapper

__all__ = ["CompiledEnv", "CostWrapper", "NormalizeWrapper", "Step", "VelocityLimit"]
