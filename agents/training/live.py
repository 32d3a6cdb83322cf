"""The environments that an agent keeps open from one call of `learn` to the next."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from agents.collect.rollouts import Rollouts
from agents.envs.five_values import IDLE
from agents.envs.source import EnvSource
from agents.errors import UsageError


class LiveEnvironments:
    """It holds no reference to the agent, so that it can close them once that is dropped."""

    def __init__(self, rollouts: Rollouts, source: EnvSource, evaluation_source: EnvSource) -> None:
        self.names = {source.identity, evaluation_source.identity}
        self.rollouts, self.evaluation_source = rollouts, evaluation_source
        self._for_evaluation: Any = None
        self._process = os.getpid()

    def for_evaluation(self) -> Any:
        if self._for_evaluation is None:
            self._for_evaluation = self.evaluation_source.make()
        return self._for_evaluation

    @contextmanager
    def for_scoring(self) -> Iterator[Any]:
        """That of evaluation. If there can be only one copy, training gives it up."""
        with ExitStack() as stack:
            try:
                env = self.for_evaluation()
            except UsageError:
                self.rollouts.pause()
                env = stack.enter_context(self.evaluation_source.make())
            yield env

    @contextmanager
    def in_use(self, step: int) -> Iterator[None]:
        """Open for a block, and afterwards too."""
        IDLE.discard(self)
        try:
            self.rollouts.open(step)
            yield
        finally:
            IDLE.add(self)

    def release(self) -> None:
        """Close them, and keep their place for the next use."""
        try:
            self.rollouts.pause()
        finally:
            self.close()

    def close(self) -> None:
        IDLE.discard(self)
        if os.getpid() != self._process:  # a fork must leave its parent's alone
            return
        env, self._for_evaluation = self._for_evaluation, None
        with ExitStack() as stack:
            stack.callback(self.rollouts.close)
            if env is not None:
                env.close()
