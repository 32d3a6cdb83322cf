"""A sweep's Optuna study, in SQLite."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import DatabaseError

from agents.errors import UsageError
from agents.jobs.experiment import changed_keys
from agents.system.storage import FORMAT_VERSION, check_version

STUDY_FILE, STUDY_NAME = "study.db", "sweep"
# A trial's attribute with its config keys. A trial without it never ran, and does not count.
KEYS = "keys"
_RANDOM_TRIALS, _UNPRUNED_TRIALS = 6, 4


class Study:
    """`about` is what must stay the same for trials to compare."""

    def __init__(self, storage: optuna.storages.RDBStorage, about: dict[str, Any], file: Path):
        pruner = optuna.pruners.MedianPruner(_UNPRUNED_TRIALS)
        self._storage, self._study = (
            storage,
            optuna.create_study(
                storage=storage,
                study_name=STUDY_NAME,
                direction="minimize" if "--minimize" in about else "maximize",
                pruner=pruner,
                load_if_exists=True,
            ),
        )
        # With one seed for ever, a continued study would draw its first trials again.
        self._study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=len(self._study.trials)
        )
        before, about = self._study.user_attrs, json.loads(json.dumps(about))
        check_version(before.get("format_version", 0), file)
        is_turned = (self._study.direction.name == "MINIMIZE") != ("--minimize" in about)
        has_begun = any(trial.state.is_finished() for trial in self.trials)
        if (has_begun or is_turned) and (changed := changed_keys(before.get("about", {}), about)):
            raise UsageError(
                f"The sweep in {file.parent} began with another {' and '.join(changed)}, so its "
                "trials would not compare. Go on as it began, or choose another --run-dir."
            )
        self._study.set_user_attr("format_version", FORMAT_VERSION)
        self._study.set_user_attr("about", about)

    @property
    def trials(self) -> list[FrozenTrial]:
        trials = self._study.get_trials(deepcopy=False)
        return [trial for trial in trials if trial.user_attrs.get(KEYS) is not None]

    def ranking(self) -> list[FrozenTrial]:
        """The complete trials, best first. Any that is over a cost limit comes after the rest."""
        complete = [trial for trial in self.trials if trial.state == TrialState.COMPLETE]
        sign = 1 if self._study.direction == optuna.study.StudyDirection.MINIMIZE else -1
        return sorted(complete, key=lambda trial: (excess(trial), sign * trial.values[0]))

    def unfinished(self) -> list[optuna.Trial]:
        """The trials that were going when the sweep was stopped."""
        study_id = self._storage.get_study_id_from_name(STUDY_NAME)
        find = self._storage.get_trial_id_from_study_id_trial_number
        going = self._study.get_trials(states=[TrialState.RUNNING])
        return [optuna.Trial(self._study, find(study_id, trial.number)) for trial in going]

    def ask(self) -> optuna.Trial:
        return self._study.ask()

    def end(self, trial: optuna.Trial, state: TrialState, score: float | None = None) -> None:
        self._study.tell(trial, score, state)

    def discard(self, trial: optuna.Trial) -> None:
        trial.set_user_attr(KEYS, None)
        self.end(trial, TrialState.FAIL)


def excess(trial: FrozenTrial) -> float:
    """How far the trial's worst cost is over its limit."""
    return max([0.0, *trial.constraints.values()])


@contextmanager
def open_study(folder: Path, about: dict[str, Any]) -> Iterator[Study]:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    file = (folder / STUDY_FILE).absolute()
    # Connected by hand, because a ? or a % in the path would mean something in a URL.
    options = {"creator": lambda: sqlite3.connect(file)}
    try:
        storage = optuna.storages.RDBStorage(f"sqlite:///{STUDY_FILE}", engine_kwargs=options)
    except DatabaseError as error:
        raise UsageError(
            f"{file} cannot be read ({error.orig}). Restore it, or choose another --run-dir."
        ) from None
    try:
        yield Study(storage, about, file)
    finally:
        storage.remove_session()
        storage.engine.dispose()
