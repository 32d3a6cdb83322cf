"""Whether a process may train another run, which must give the bits that it gives alone."""

import ast
import re
from pathlib import Path
from typing import Any

import gymnasium

from agents.config.environment import wrapping
from agents.config.sources import file_of
from agents.config.stored import holds_code, record_keys
from agents.jobs.job import Job
from agents.runs.run_folder import read_config

# Their environments and wrappers keep nothing from one object to the next.
_STATELESS = ("agents", "gymnasium", "ale_py")


def left_no_state(job: Job) -> bool:
    """Whether all the code that the job has run is known to keep none."""
    assert job.folder is not None
    keys = read_config(job.folder)
    source = file_of((keys.get("source") or {}).get("name", ""))
    environments = [keys["environment"], keys.get("eval_environment") or keys["environment"]]
    wrappers = [wrapping(entry)[0] for entry in keys.get("env_wrappers") or ()]
    callables = [x for x in keys.values() if isinstance(x, str) and re.match(r"[\w.]+:\D", x)]
    return (
        isinstance(job.algorithm, str)
        and not holds_code(record_keys(job.overrides))
        and (source is None or _imports_nothing(source))
        and all(map(_is_stateless, [*map(_entry_point, environments), *wrappers, *callables]))
    )


def _entry_point(environment: Any) -> Any:
    spec = gymnasium.registry.get(str(environment))
    return spec.entry_point if spec else environment


def _is_stateless(name: Any) -> bool:
    return isinstance(name, str) and re.split("[.:]", name)[0] in _STATELESS


def _imports_nothing(file: Path) -> bool:
    """Whether a config file can reach no module but that of our schedules."""
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except (OSError, SyntaxError):  # it is being edited, or is on another machine
        return False
    return not any(
        isinstance(node, ast.Import)
        or (isinstance(node, ast.ImportFrom) and node.module != "agents.config")
        or (isinstance(node, ast.Name) and node.id in ("__import__", "exec", "eval"))
        for node in nodes
    )
