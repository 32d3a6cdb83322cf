"""Configs: users write dicts, and agents read typed, checked dataclasses."""

from agents.config.base import AgentConfig, OnPolicyConfig
from agents.config.keys import Scope, choice, flag, key, number, whole, with_default
from agents.config.schedules import LinearSchedule, RolloutInverseTimeDecay, Scheduled, StepLambda
