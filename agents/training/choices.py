"""The defaults that one run has worked out from its task."""

import dataclasses
import textwrap
from collections.abc import Collection
from typing import Any

from agents.config import AgentConfig, LinearSchedule
from agents.config.defaults import Facts, worked_out
from agents.config.keys import Scope

_LEAST_RUN = 10_000  # a first call of `learn` for fewer steps is a piece of a run
FROM_PLAY = ("gamma", "gae_lambda", "rollout", "num_envs", "exploration_repeat")
_BUILT_ON = ("num_envs", "gamma", "exploration_repeat", "log_std_init")


class Choices:
    def __init__(self, facts: Facts, settled: Collection[str]) -> None:
        self._facts, self._settled = facts, {*settled}
        self.values: dict[str, Any] = {}

    def applied(self, config: AgentConfig) -> AgentConfig:
        return self._with(config, worked_out(config, self._settled, self._facts))

    def for_length(self, config: AgentConfig, step: int) -> AgentConfig:
        """For a config to which `learn` has just given steps that it had not planned."""
        if step == 0 and config.total_steps >= _LEAST_RUN:
            of_model = (k for k, rule in config.rules().items() if rule.scope is Scope.MODEL)
            self._settled |= {*_BUILT_ON, *of_model}
            return self.applied(config)
        # Nobody knows when this run ends. A rate that fell in each piece would stay near 0.
        lines = {k: x for k, x in self.values.items() if isinstance(x, LinearSchedule)}
        return self._with(config, {k: x.initial / 2 for k, x in lines.items() if not x.final})

    def from_play(self) -> dict[str, Any]:
        """Those that may differ next time, if the environment does not repeat itself."""
        return {name: value for name, value in self.values.items() if name in FROM_PLAY}

    def in_words(self) -> str:
        keys = ", ".join(f"{name}={_as_typed(value)}" for name, value in self.values.items())
        return keys and textwrap.fill(f"From the task: {keys}.", 100, subsequent_indent="  ")

    def _with(self, config: AgentConfig, values: dict[str, Any]) -> AgentConfig:
        self.values |= values
        return dataclasses.replace(config, **values)


def _as_typed(value: Any) -> str:
    if not isinstance(value, LinearSchedule):
        return str(value).replace(" ", "")
    numbers = (value.initial, value.final, *([value.steps] if value.steps else []))
    return f"LinearSchedule({','.join(f'{x:g}' for x in numbers)})"
