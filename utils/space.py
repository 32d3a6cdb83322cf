"""The user's search space, and the config file of one of its points."""

import json
import runpy
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from optuna.trial import FrozenTrial

from agents.config.base import canonical
from agents.config.secrets import HIDDEN
from agents.config.stored import holds_code, record_keys, restore_value
from agents.errors import UsageError, summary
from agents.jobs.job import Job
from agents.system.startup import import_tensorflow

from .study import KEYS

_EXAMPLE = 'def space(trial): return {"gamma": trial.suggest_float("gamma", 0.9, 0.999)}'
_IMPORTS = {
    "LinearSchedule(": "from agents.config import LinearSchedule",
    "RolloutInverseTimeDecay(": "from agents.config import RolloutInverseTimeDecay",
    "PosixPath(": "from pathlib import PosixPath",
    "WindowsPath(": "from pathlib import WindowsPath",
}


class Space:
    def __init__(self, file: Path) -> None:
        if not file.is_file():
            raise UsageError(f"The space file {file} does not exist. Write one such as: {_EXAMPLE}")
        self.file = file
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))  # for the modules beside it

    @cached_property
    def function(self) -> Callable[[Any], Any]:
        import_tensorflow()  # the file may import it, noisily
        try:
            function = runpy.run_path(str(self.file), run_name=self.file.stem).get("space")
        except Exception as error:
            raise UsageError(f"The space file {self.file} failed: {summary(error)}") from None
        if not callable(function):
            raise UsageError(f"{self.file} has no function `space`. Add one such as: {_EXAMPLE}")
        return function

    def overrides(self, trial: Any) -> dict[str, Any]:
        """The keys of an Optuna trial. Asking again gives the same ones."""
        function = self.function
        try:
            keys = function(trial)
        except Exception as error:
            raise UsageError(f"space() in {self.file} failed: {summary(error)}") from error
        if not isinstance(keys, dict):
            raise UsageError(f"space() gave {keys!r}. It must return a dict, as in: {_EXAMPLE}")
        if "seed" in keys:
            raise UsageError("space() sets seed, which is not tuned. The seeds come from --seeds.")
        return canonical({k: v.item() if isinstance(v, np.generic) else v for k, v in keys.items()})

    def config_file(self, job: Job, trial: FrozenTrial) -> str:
        """Python for the job's config, with the trial's keys."""
        given = {name: x for name, x in record_keys(job.overrides).items() if has_literal(x)}
        keys = given | trial.user_attrs[KEYS]
        imports, setup, lines = set(), "", []
        if job.source:
            imports.add("from agents.config.sources import load_config")
            lines.append(f"**load_config({_text(job.source)}, {_text(job.name)})")
        for name, value in keys.items():
            if not has_literal(value):  # so the space is asked again
                imports.add("from runpy import run_path\nfrom optuna.trial import FixedTrial")
                setup = (
                    f'_space = run_path({_text(str(self.file))})["space"]\n'
                    f"_chosen = _space(FixedTrial({trial.params!r}, {trial.number}))\n\n"
                )
                lines.append(f"{_text(name)}: _chosen[{_text(name)}]")
                continue
            literal = repr(restore_value(value))
            imports |= {line for call, line in _IMPORTS.items() if call in literal}
            lines.append(f"{_text(name)}: {literal}")
        header = "".join(f"{line}\n" for line in sorted(imports)) + "\n" * bool(imports)
        return header + setup + "cfg = {\n" + "".join(f"    {line},\n" for line in lines) + "}\n"


def has_literal(recorded: Any) -> bool:
    """Code and secrets have none."""
    return not holds_code(recorded) and HIDDEN not in repr(recorded)


def _text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
