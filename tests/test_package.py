import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.results.stand_ins import write_run

ROOT = Path(__file__).parents[1]
PACKAGES = ("agents", "configs", "utils")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A built wheel, unpacked."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name)
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
    return site


@pytest.mark.parametrize("name", PACKAGES)
def test_the_wheel_holds_every_module(site, name):
    packed, written = ({f.relative_to(r) for f in (r / name).rglob("*.py")} for r in (site, ROOT))
    assert packed == written


def test_the_main_job_is_calm_beside_the_users_own_utils_and_configs(site, in_tmp, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site))
    (in_tmp / "utils.py").write_text("raise SystemExit('not ours')")
    (in_tmp / "configs").mkdir()
    for name in ("__init__.py", "ppo.py"):
        (in_tmp / "configs" / name).write_text("raise SystemExit('not ours')")
    command = [sys.executable, "-m", "agents.ppo", "--cfg", "reaching_dot"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    (run,) = in_tmp.glob("logs/ppoagent/*/*")
    said = [line for line in result.stderr.splitlines() if line and " steps/s" not in line]
    assert len(said) == 1 and "device" in said[0] and "inside XLA" in said[0]
    score, model, curves, findings = result.stdout.splitlines()
    assert findings == "The diagnosis found nothing wrong."
    assert score.startswith("Score: 9") and model == f"Model: {run}/models/last"
    assert curves == f"Curves: tensorboard --logdir {run}"
    command = [sys.executable, "-m", "agents.evaluate", run, "--episodes", "200", "--json"]
    assert json.loads(subprocess.check_output(command))["mean_return"] >= 94


@pytest.mark.parametrize("tool", ["compare", "sweep"])
def test_the_tools_run_with_the_users_own_utils_on_the_path(site, in_tmp, monkeypatch, tool):
    (in_tmp / "utils.py").write_text("SIZE = 3")
    (in_tmp / "space.py").write_text(
        "from utils import SIZE\ndef space(trial): return {'oops': SIZE}"
    )
    write_run(in_tmp / "run", [1, 2])
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(in_tmp), str(site)]))
    (entry,) = re.findall(rf"agents-{tool} = (.*):(.*)", (ROOT / "setup.cfg").read_text())
    arguments, said = {
        "compare": ("run --plot curves.png", "final episode_return"),
        "sweep": ("ppo --env CartPole-v1 --space space.py --run-dir s", "config key 'oops'"),
    }[tool]
    command = [sys.executable, "-c", "import {0}; {0}.{1}()".format(*entry), *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert said in result.stdout + result.stderr
