import gc
import os
import sys
import tempfile
from pathlib import Path

import pytest

from agents.envs.ownership import IDLE
from agents.system.startup import import_tensorflow

# Processes that tests start find `tests.probes` from any working directory.
os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parents[1])
_state = tempfile.TemporaryDirectory()  # for the list of trusted code
os.environ["XDG_STATE_HOME"] = _state.name
import_tensorflow()
gc.freeze()  # each collection would walk all of TensorFlow's objects


@pytest.fixture
def eager():
    """Run programs line by line: a few steps take less time than compiling them."""
    import tensorflow as tf

    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)


@pytest.fixture
def in_tmp(tmp_path, monkeypatch):
    """Work in an empty folder, as a user would."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.fixture(autouse=True)
def no_workers_are_left():
    yield
    for environments in list(IDLE):
        environments.release()
