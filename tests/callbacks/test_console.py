"""Warnings beside the progress bar."""

import logging

import agents
from tests.small import small_cfg


def test_a_warning_is_plain_and_starts_its_own_line(eager, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [])  # as in a program that sets up no logging
    agents.LBPOAgent(small_cfg("lbpo", cost_limit=0.01), run_dir=tmp_path / "run").learn()
    lines = capsys.readouterr().err.splitlines()
    (warning,) = [line for line in lines if "not safe" in line]
    assert warning.startswith("The first policy is not safe")
    assert not logging.root.handlers, "or the user's own logging.basicConfig would do nothing"
    assert not logging.getLogger("agents").filters
