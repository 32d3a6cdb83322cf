"""What an agent learns in: its environments, which stay open between calls, and its folder."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from agents.collect.rollouts import Rollouts
from agents.collect.setup import EnvSetup
from agents.envs.compiled import CompiledEnv
from agents.envs.ownership import IDLE
from agents.envs.source import EnvSource
from agents.errors import UsageError
from agents.learner import Learner
from agents.migrations.checkpoints import migrated_checkpoint
from agents.runs.checkpoints import spaces_state
from agents.runs.run_folder import RunFolder, new_run_folder
from agents.runs.state import RunState
from agents.system.storage import FORMAT_VERSION, State


class Run:
    """It holds no reference to the agent, so that it can be closed once that is dropped."""

    def __init__(
        self,
        learner: Learner,
        setup: EnvSetup,
        compiled: CompiledEnv | None,
        path: Path | None,
        quiet: bool,
    ) -> None:
        config, name = learner.config, type(learner).__name__.lower()
        self.setup = setup = learner.equip(setup)
        self.source = setup.source
        self.evaluation_source = replace(
            EnvSource.of(vars(config), evaluation=True), opponents=self.source.opponents
        )
        self.names, self.quiet = {self.source.name, self.evaluation_source.name}, quiet
        self.says_findings = not quiet  # at the end of `learn`. A command does so itself.
        make = partial(new_run_folder, str(config.log_dir), name, self.source.name)
        self.folder = RunFolder(learner.algorithm, path, make if config.log_dir else lambda: None)
        acting = (learner.describe_policy(), learner.host_actor, learner.normalizer)
        self.rollouts = Rollouts(config, setup, compiled, *acting, learner.episodes)
        self.spaces = {"observation": learner.observations.space, "action": learner.actions.space}
        self.has_unsaved_clone = False
        # It outlasts a call of `learn` that fails.
        self.unwritten_best: Callable[[], dict[str, bytes]] | None = None
        self._state = RunState(self._attributes(learner))
        for fault in self._state.faults.values() if path or config.log_dir else ():
            raise UsageError(fault)
        self._evaluating, self._for_evaluation, self._process = ExitStack(), None, os.getpid()

    def capture(self, learner: Learner) -> State:
        """What a checkpoint holds."""
        state = self._state.capture(self._attributes(learner), learner.step)
        return state | spaces_state(self.spaces)

    def restore(self, learner: Learner, state: State) -> None:
        attributes = self._attributes(learner)
        if state.get("format_version", FORMAT_VERSION) < 5:
            fresh = self._state.capture(learner.declared(), learner.step)
            stack = self.setup.stacked_frames
            state = migrated_checkpoint(state, fresh, learner.observations, stack)
        ours = {*vars(learner), *dir(Learner), *Learner.__annotations__}
        for name, value in self._state.restore(attributes, state).items():
            # One that an update first sets is not there yet. Any other is not the algorithm's.
            is_taken = (
                name in ours or name[0] == "_" or callable(getattr(type(learner), name, None))
            )
            if is_taken and name not in attributes:
                raise UsageError(f"The checkpoint would set the agent's {name}, which is no state.")
            setattr(learner, name, value)

    def for_evaluation(self) -> Any:
        if self._for_evaluation is None:
            try:
                self._for_evaluation = self._evaluating.enter_context(self.evaluation_source.make())
            except UsageError:  # if there may be just one, the user's next agent needs it
                self.release()
                raise
        return self._for_evaluation

    @contextmanager
    def for_scoring(self) -> Iterator[Any]:
        """That of evaluation. If none is open, training closes its own: there may be just one."""
        if self._for_evaluation is not None:
            yield self._for_evaluation
            return
        self.rollouts.pause()
        with self.evaluation_source.make() as env:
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
        """Close the environments, and keep their place for the next use."""
        try:
            self.rollouts.pause()
        finally:
            self.close()

    def close(self) -> None:
        IDLE.discard(self)
        if os.getpid() == self._process:  # a fork must leave its parent's alone
            self._for_evaluation = None
            with self._evaluating:
                self.rollouts.close()

    def _attributes(self, learner: Learner) -> dict[str, Any]:
        return learner.declared() | {"rollouts": self.rollouts}
