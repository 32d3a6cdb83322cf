"""Import paths of earlier releases that a user's own algorithm or script may name."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# old path: the modules that hold its names
MOVED = {
    "agents.deploy.policy": ["acting.policy", "saved_policy"],
    "agents.envs.actions": ["acting.actions"],
    "agents.experience.cluster": ["jobs.cluster"],
    "agents.experience.cost_forecast": ["safety.cost_forecast"],
    "agents.experience.cost_ledger": ["safety.cost_ledger"],
    "agents.maths.distributions": ["acting.distribution"],
    "agents.maths.program": ["compiler.program", "compiler.loops"],
    "agents.results.progress_file": ["training.progress_file"],
}


class _OldPaths:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if name in MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for home in MOVED[module.__name__]:
            names = vars(import_module(f"agents.{home}"))
            vars(module).update({name: names[name] for name in names if name[0] != "_"})


def keep_old_paths() -> None:
    sys.meta_path.append(_OldPaths())
