"""Until its callers use `agents.runs.recall`."""

from pathlib import Path
from typing import Any

from agents.config.base import folded
from agents.runs.environment_keys import RULES
from agents.runs.recall import has_own_evaluation as has_own_evaluation
from agents.runs.recall import recall
from agents.runs.recall import saved_environment as saved_environment


def checked_key(name: str, value: Any) -> Any:
    return RULES[name].check(name, value)


def rebuilt_keys(folder: Path, recorded: Any, named: Any) -> dict[str, Any]:
    return folded(recall(recorded, named, folder))
