"""An agent's tie to its run folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agents.config.record import record
from agents.errors import UsageError
from agents.training import checkpoints, run_folder
from agents.training.resuming import report_changes

if TYPE_CHECKING:
    from agents.agent import Agent


class Run:
    """Nothing is written until the folder is asked for, so an agent that only acts leaves none."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._begun = False
        self._left_at: list[Path] = []
        self.source: dict[str, Any] | None = None  # see `source_record`

    @property
    def can_resume(self) -> bool:
        return bool(self._begun and self._folder and run_folder.saved_checkpoints(self._folder))

    def folder(self, agent: "Agent") -> Path | None:
        if self._folder is None and agent.config.log_dir is not None:
            name = type(agent).__name__.lower()
            self._folder = run_folder.new_run_folder(agent.config.log_dir, name, agent.source.name)
        return self._folder

    def resume(self, agent: "Agent") -> None:
        """Put the newest checkpoint into the agent."""
        assert self._folder is not None
        document = run_folder.read_config(self._folder)
        with run_folder.locked(self._folder):
            report_changes(document, record(agent.config))
            checkpoints.restore(agent, checkpoints.read_latest(self._folder))
            self._left_at = run_folder.saved_checkpoints(self._folder)
        self._begun, self.source = True, document.get("source")

    @contextmanager
    def writing(self, agent: "Agent") -> Iterator[Path | None]:
        """The folder, locked and with its config.json, or None if the run writes nothing."""
        folder = self.folder(agent)
        if folder is None:
            yield None
            return
        with run_folder.locked(folder):
            if not self._begun:
                run_folder.check_unused(folder)
            elif run_folder.saved_checkpoints(folder) != self._left_at:
                raise UsageError(f"Another process has gone on with {folder}. Resume it afresh.")
            run_folder.write_config(folder, agent.algorithm, self.source, record(agent.config))
            self._begun = True
            try:
                yield folder
            finally:
                self._left_at = run_folder.saved_checkpoints(folder)
