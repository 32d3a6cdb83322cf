import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_imports_point_one_way():
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_our_utils_and_configs_give_way_to_the_users_own():
    assert not [*ROOT.glob("utils/__init__.py"), *ROOT.glob("configs/__init__.py")]
