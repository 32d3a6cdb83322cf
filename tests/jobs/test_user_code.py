import sys

import pytest

from agents.errors import UsageError
from agents.jobs.user_code import UserCode


def test_code_and_data_are_shipped_and_runs_venvs_and_hidden_files_are_not(tmp_path, monkeypatch):
    wanted = ["home/env.py", "home/assets/robot.xml", "far/cfg.py", "far/package/__init__.py"]
    unwanted = ["home/.env", "home/.git/config", "home/venv/pyvenv.cfg", "home/logs/a/progress.csv"]
    for name in [*wanted, *unwanted, "far/notes.txt", "far/other/module.py"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "home" / "assets" / "loop").symlink_to(tmp_path / "home")
    monkeypatch.chdir(tmp_path / "home")
    monkeypatch.setattr(sys, "path", [str(tmp_path / "far"), sys.prefix])
    stage = tmp_path / "stage"
    code = UserCode.packed(stage)
    assert sorted(p.read_text() for p in stage.rglob("*") if p.is_file()) == sorted(wanted)
    assert (stage / code.place(str(tmp_path / "far" / "cfg.py"))).read_text() == "far/cfg.py"
    assert code.place("cartpole") == "cartpole"


def test_a_large_folder_is_refused_before_it_is_copied(in_tmp):
    with (in_tmp / "film.mp4").open("wb") as file:
        file.truncate(101 * 2**20)
    with pytest.raises(UsageError, match=r"over 100 MB .*film\.mp4"):
        UserCode.packed(in_tmp / "stage")
    assert not (in_tmp / "stage").exists()
