"""Until its callers use `agents.runs.recall`."""

from pathlib import Path
from typing import Any

from agents.algorithms import ALGORITHMS, agent_class
from agents.config import AgentConfig
from agents.deploy.description import read_algorithm
from agents.runs import recall
from agents.runs.environment_keys import ConfigInModels as ConfigInModels


def loaded_config(folder: Path, changes: Any) -> dict[str, Any]:
    name = read_algorithm(folder)
    kind = agent_class(name).Config if name in ALGORITHMS else AgentConfig
    return recall.loaded_config(folder, kind, changes)
