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

from agents.config.sources import file_of
from agents.errors import CommonError, UsageError
from agents.jobs.job import edited_keys
from agents.migrations.configs import migrated_group
from agents.system.storage import FORMAT_VERSION, check_version

STUDY_FILE, STUDY_NAME = "study.db", "sweep"
# A trial's attribute with its config keys. A trial without it never ran, and does not count.
KEYS = "keys"
_RANDOM_TRIALS, _UNPRUNED_TRIALS = 6, 4
_OF_A_TASK = ("agent", "environment", "env_kwargs", "total_steps")


class Study:
    """`about` is what must stay the same for trials to compare."""

    def __init__(
        self,
        storage: optuna.storages.RDBStorage,
        about: dict[str, Any],
        source: str | None,
        file: Path,
    ) -> None:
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
        as_group = {"format_version": before.get("format_version", 0), "algorithm": about["agent"]}
        as_group |= {
            "overrides": {},
            "source": {"name": source or "", "keys": before.get("about", {})},
        }
        began_with = migrated_group(as_group)["source"]["keys"]
        if as_group["format_version"] < 5 and source and not file_of(source):
            # Presets have changed with the defaults. The trials go on with the keys that they had.
            own = {k: x for k, x in began_with.items() if k in _OF_A_TASK or k.startswith("--")}
            began_with = about | own
        is_turned = (self._study.direction.name == "MINIMIZE") != ("--minimize" in about)
        has_begun = any(trial.state.is_finished() for trial in self.trials)
        if (has_begun or is_turned) and (changed := edited_keys(began_with, about)):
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
def open_study(folder: Path, about: dict[str, Any], source: str | None) -> Iterator[Study]:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    file = (folder / STUDY_FILE).absolute()
    # Connected by hand, because a ? or a % in the path would mean something in a URL.
    options = {"creator": lambda: sqlite3.connect(file)}
    with _naming_faults(file):
        storage = optuna.storages.RDBStorage(f"sqlite:///{STUDY_FILE}", engine_kwargs=options)
        try:
            yield Study(storage, about, source, file)
        finally:
            storage.remove_session()
            storage.engine.dispose()


@contextmanager
def _naming_faults(file: Path) -> Iterator[None]:
    try:
        yield
    except (DatabaseError, optuna.exceptions.StorageInternalError) as error:
        fault = getattr(
            error if isinstance(error, DatabaseError) else error.__cause__, "orig", error
        )
        # The low byte is SQLite's primary code.
        if getattr(fault, "sqlite_errorcode", 0) & 255 in (
            sqlite3.SQLITE_FULL,
            sqlite3.SQLITE_IOERR,
        ):
            raise CommonError(
                f"{file} cannot be written ({fault}). If the disk is full, free some space. "
                "Then the same command goes on from here."
            ) from None
        raise UsageError(
            f"{file} cannot be read ({fault}). Restore it, or choose another --run-dir."
        ) from None
