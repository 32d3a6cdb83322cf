"""When model folders and checkpoints are written."""

import logging
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from keras.callbacks import Callback

from agents.callbacks.evaluating import TITLES
from agents.collect.evidence import EVIDENCE_FILE
from agents.config.limits import Costs, from_columns
from agents.config.stored import record_value
from agents.deploy.description import read_description
from agents.errors import UsageError
from agents.imitation.source_scores import SCORES
from agents.runs.checkpoints import save_checkpoint
from agents.runs.progress import Logs
from agents.runs.run_folder import saved_checkpoints
from agents.system.storage import FORMAT_VERSION, move, replace_folder, replacing, write_state

log = logging.getLogger("agents")

_TIME_SHARE, _SHORTEST_PAUSE = 0.01, 1.0


class Saver(Callback):
    """Writes `models/last` and `models/best` with each checkpoint, so that the three agree."""

    def __init__(self, folder: Path, before_checkpoint: Callable[[], None]) -> None:
        super().__init__()
        self._folder, self._before_checkpoint = folder, before_checkpoint
        self._due = 0.0

    def on_train_begin(self, logs: Logs) -> None:
        notes, best = self.model.progress.notes, self._folder / "models" / "best"
        changed = notes.pop("changed", [])  # the keys, on a resume
        if notes.pop("task_changed", False) and notes.pop("best", None) and best.exists():
            kept = best.with_name(f"best-until-{self.model.step}")
            shutil.rmtree(kept, ignore_errors=True)
            move(best, kept)
            log.warning(f"Scores no longer compare, so the best model so far is now {kept}.")
        if self.model.step == 0 and SCORES in notes and self.model.config.save_models:
            self.model.save_model(self._folder)
            if self.model.config.eval_interval:  # or no later score would compare with it
                self._consider(notes[SCORES]["clone"], None, evaluated=True)
        if changed or self.model.step == 0 or not saved_checkpoints(self._folder):
            self._checkpoint()

    def on_train_batch_begin(self, batch: int, logs: Logs) -> None:
        self._consider(logs["episode_return"], from_columns("episode_cost", logs), evaluated=False)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        config, progress = self.model.config, self.model.progress
        score = logs.get(TITLES, logs.get("eval_return"))
        self._consider(score, from_columns("eval_cost", logs), evaluated=True)
        if config.save_models and progress.passed(config.model_save_interval):
            self._save_numbered()
        is_due = progress.passed(config.checkpoint_interval) or self.is_overdue()
        if is_due and progress.step < config.total_steps and not self.model.is_ahead:
            self._checkpoint()

    def is_overdue(self) -> bool:
        """Whether the clock calls for a checkpoint."""
        return not self.model.config.checkpoint_interval and time.perf_counter() >= self._due

    def on_train_end(self, logs: Logs) -> None:
        if self.model.config.save_models:
            self._save_numbered()
        self._checkpoint()

    def _save_numbered(self) -> None:
        models, kept = self.model.save_model(self._folder).parent, self.model.config.keep_models
        steps = sorted((int(x.name) for x in models.iterdir() if x.name.isdecimal()), reverse=True)
        steps = [x for x in steps if x or SCORES not in self.model.progress.notes]  # a clone stays
        # Any that are further on are left from before a resume, and will be written again.
        for step in [] if kept is None else [x for x in steps if x <= self.model.step][kept:]:
            shutil.rmtree(models / str(step), ignore_errors=True)

    def _consider(
        self, mean_return: float | None, mean_cost: Costs | None, evaluated: bool
    ) -> None:
        """Any evaluation outranks the noisier scores of training."""
        agent, notes = self.model, self.model.progress.notes
        if mean_return is None or not agent.config.save_models:
            return
        score = agent.score(mean_return, mean_cost)
        stage = repr(record_value(agent.config.attributes_at(agent.step)))
        if not evaluated and stage != notes.setdefault("stage", stage) and score is not None:
            # Training's scores compare only within one stage of a curriculum.
            notes["stage"] = stage
            if not notes.get("best", [False])[0]:
                notes.pop("best", None)
        if score is not None and ("best" not in notes or [evaluated, score] > notes["best"]):
            notes["best"] = [evaluated, score]
            agent.run.unwritten_best = agent.files_for_later()

    def _checkpoint(self) -> None:
        agent, models, start = self.model, self._folder / "models", time.perf_counter()
        self._before_checkpoint()
        state = agent.run.capture(agent)
        if agent.run.unwritten_best:
            replace_folder(models / "best", agent.run.unwritten_best())
            agent.run.unwritten_best = None
        if agent.config.save_models:
            replace_folder(models / "last", agent.model_files())
        with replacing(self._folder / EVIDENCE_FILE) as file:
            evidence = agent.rollouts.evidence.findings_need()
            write_state(file, {"format_version": FORMAT_VERSION, **evidence})
        save_checkpoint(self._folder, agent.step, state)  # last, since it says that all is there
        now = time.perf_counter()
        self._due = now + max((now - start) / _TIME_SHARE, _SHORTEST_PAUSE)


def finish_saving(agent: Any, folder: Path) -> None:
    """Write the last model of a run that is complete, if that is missing or of another step."""
    if not (agent.is_complete and agent.config.save_models):
        return
    with suppress(UsageError):
        if read_description(folder / "models" / "last").step == agent.step:
            return
    agent.save_model(folder)
    replace_folder(folder / "models" / "last", agent.model_files())
