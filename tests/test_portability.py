"""What Windows needs, with its behaviour stood in for."""

import subprocess
from pathlib import Path

import pytest

from agents.errors import RunError
from agents.system import storage
from agents.system.processes import start_shielded


@pytest.mark.parametrize("refusals", [2, 9])
def test_a_rename_waits_for_a_file_that_is_held_open(tmp_path, monkeypatch, refusals):
    (file := tmp_path / "file").write_text("old")
    replace, held = Path.replace, iter(range(refusals))

    def refusing(source, target):
        if next(held, None) is not None:
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr(storage.time, "sleep", lambda seconds: None)
    try:
        with storage.replacing(file) as stream:
            stream.write(b"new")
    except RunError as error:
        assert "Close any program" in str(error)
    assert file.read_text() == ("new" if refusals == 2 else "old")


def test_a_child_gets_a_process_group_of_its_own(monkeypatch):
    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 512, raising=False)
    monkeypatch.setattr(subprocess, "Popen", lambda command, **options: options)
    assert start_shielded([]) == {"start_new_session": True, "creationflags": 512}
