import graphlib
import subprocess
import sys
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]


def test_imports_point_one_way():
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_there_is_no_import_circle():
    """Imports for type checking count, and so do those inside functions."""
    graph = grimp.build_graph("agents", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "agents.learner" in imports["agents.saved_policy"]  # only for type checking
    assert "agents.deploy.exporter" in imports["agents.export"]  # only inside a function
    graphlib.TopologicalSorter(imports).prepare()


def test_our_utils_and_configs_give_way_to_the_users_own():
    assert not [*ROOT.glob("utils/__init__.py"), *ROOT.glob("configs/__init__.py")]
