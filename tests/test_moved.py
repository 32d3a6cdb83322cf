import importlib

import pytest

from agents.moved import MOVED

NAMES = {
    "agents.deploy.policy": "Policy load_policy",
    "agents.envs.actions": "ActionLayout",
    "agents.experience.cluster": "on_ray",
    "agents.experience.cost_forecast": "CostForecast",
    "agents.experience.cost_ledger": "CostLedger CostEstimate",
    "agents.maths.distributions": "ActionDistribution",
    "agents.maths.program": "Program only_if repeat scan",
    "agents.results.progress_file": "read_progress",
}


@pytest.mark.parametrize("path", MOVED)
def test_an_earlier_import_path_gives_the_present_objects(path):
    for name in NAMES[path].split():
        found = getattr(importlib.import_module(path), name)
        assert found is getattr(importlib.import_module(found.__module__), name)
