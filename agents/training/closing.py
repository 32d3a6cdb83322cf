"""The findings that a run ends with."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agents.config.stored import record
from agents.diagnosis.case import Case
from agents.diagnosis.report import closing_words
from agents.learner import Learner
from agents.results import runs
from agents.training.run import Run


def closing_findings(learner: Learner, run: Run, history: Mapping[str, list[Any]]) -> list[str]:
    """A run without a folder is judged by `history`, if that goes back to its start."""
    if not learner.progress.iteration:
        return []
    if run.folder.path:
        (logged,) = runs.read_runs(run.folder.path)
    elif len(history.get("step", ())) == learner.progress.iteration:
        numbers = (x for x in history if all(isinstance(y, int | float | None) for y in history[x]))
        columns = {name: np.array(history[name], float) for name in numbers}
        logged = runs.Run(Path(), learner.algorithm, record(learner.config), columns)
    else:
        return []
    return closing_words([Case(logged, run.rollouts.evidence.findings_need())])
