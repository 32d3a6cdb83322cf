"""A run from elsewhere must not choose code to run."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from agents import PPOAgent
from agents.cli.train import main as train
from agents.errors import UsageError
from agents.evaluate import main as evaluate
from tests.small import small, small_cfg

THEIRS = f"""
import pathlib
from tests.probes import Drift as make
pathlib.Path(__file__).with_name("ran").touch()
cfg = {small_cfg()}
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    small(run_dir=(run := tmp_path_factory.mktemp("run"))).learn()
    return run


@pytest.fixture(autouse=True)
def unimported(in_tmp):
    yield
    for name in ("gift", "gift.theirs", "theirs", "mine"):
        sys.modules.pop(name, None)


@pytest.fixture
def gift(finished, in_tmp):
    shutil.copytree(finished, in_tmp / "gift")
    (in_tmp / "gift/theirs.py").write_text(THEIRS)
    return in_tmp / "gift"


def edit(file, **entries):
    file.write_text(json.dumps(json.loads(file.read_text()) | entries))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("name", "inside"),
    [("gift.theirs:make", False), ("gift.theirs:CartPole-v1", False), ("theirs:make", True)],
)
def test_its_environment_is_not_imported(gift, monkeypatch, capsys, name, inside, version):
    for file in ("config.json", "models/last/model.json"):
        edit(gift / file, environment=name, format_version=version)
    monkeypatch.chdir(gift if inside else gift.parent)
    assert evaluate([str(gift)]) == train("ppo", ["--resume", str(gift)]) == 2
    assert capsys.readouterr().err.count("that you have not trained with") == 2
    with pytest.raises(UsageError, match="name it yourself"):
        PPOAgent.resume(gift)
    assert not (gift / "ran").exists()


def test_its_algorithm_is_no_path_to_presets(gift):
    edit(gift / "models/last/model.json", algorithm=str(gift / "theirs"))
    assert evaluate(["gift", "--cfg", "pendulum"]) == 2 and not (gift / "ran").exists()


def test_naming_the_code_runs_it(gift):
    edit(gift / "models/last/model.json", environment="gift.theirs:make")
    assert evaluate(["gift", "--env", "gift.theirs:make"]) == 0 and (gift / "ran").exists()
    assert evaluate(["gift"]) == 2


@pytest.mark.parametrize("name", ["os:getcwd", "tests.probes:is_member", "__main__:main"])
def test_it_cannot_call_other_functions_of_known_modules(gift, name):
    edit(gift / "config.json", environment=name)
    with pytest.raises(UsageError, match="name it yourself"):
        PPOAgent.resume(gift)


def test_its_config_file_is_not_loaded(eager, gift, capsys):
    source = {"name": "gift/theirs.py", "keys": {}}
    edit(gift / "config.json", source=source)
    for total in (48, 64):  # going on with the run does not make the file one's own
        assert train("ppo", ["--resume", "gift", "--set", f"total_steps={total}"]) == 0
    edit(gift / "config.json", ppo_clip={"code": "theirs:f", "fingerprint": "0"})
    assert train("ppo", ["--resume", "gift"]) == 2

    group = {"format_version": 2, "algorithm": "ppo", "seeds": [0], "source": None, "overrides": {}}
    for entries in ({"source": source}, {"overrides": {"environment": "gift.theirs:make"}}):
        (gift / "seeds.json").write_text(json.dumps(group | entries))
        assert train("ppo", ["--resume", "gift"]) == 2
    assert capsys.readouterr().err.count("that you have not trained with") == 3
    assert not (gift / "ran").exists()


def test_ones_own_run_needs_no_arguments_wherever_it_is_moved(eager, in_tmp, monkeypatch):
    Path("mine.py").write_text("from tests.probes import Drift as make")
    cfg = small_cfg(environment="mine:make")
    Path("my_cfg.py").write_text(f"cfg = {cfg} | {{'ppo_clip': lambda step: 0.1}}")
    assert train("ppo", ["--cfg", "my_cfg.py", "--run-dir", "first"]) == 0
    run = Path("first").rename("moved")
    again = ["--resume", "moved", "--set", "total_steps=48"]
    assert evaluate(["moved"]) == train("ppo", again) == 0

    monkeypatch.setenv("XDG_STATE_HOME", str(in_tmp / "another user"))
    assert evaluate(["moved"]) == 2
    edit(run / "config.json", format_version=1)  # being made on this machine counts for nothing
    assert evaluate(["moved"]) == train("ppo", again) == 2
    assert evaluate(["moved", "--env", "mine:make"]) == 0
    assert train("ppo", [*again, "--cfg", "my_cfg.py"]) == 0
