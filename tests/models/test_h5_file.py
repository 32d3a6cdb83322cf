"""A child process that starts while an h5 file is open keeps HDF5's lock on it."""

import contextlib
import os

import h5py
import keras
import numpy as np
import pytest

import agents
from agents.models.h5_file import read_h5
from tests.small import small

OBSERVATIONS = np.array([[1, 2, 3]], np.float32)


@pytest.fixture
def inherited_locks(monkeypatch):
    """Keep a copy of each descriptor that HDF5 opens, as such a child does."""
    opened = h5py.File.__init__
    with contextlib.ExitStack() as copies:

        def open_and_copy(file, name, *arguments, **options):
            opened(file, name, *arguments, **options)
            if isinstance(name, str | os.PathLike):
                copies.callback(os.close, os.dup(file.id.get_vfd_handle()))

        monkeypatch.setattr(h5py.File, "__init__", open_and_copy)
        yield


@pytest.mark.parametrize("name", ["folder", "agent.h5", "agent.keras"])
def test_a_child_process_does_not_stop_saving_or_loading(inherited_locks, tmp_path, name):
    agent, path = small(), tmp_path / name
    if path.suffix:
        agent.save(file := path)
    else:
        path = agent.save_model(path)
        file = path / "policy.h5"
    expected, stock = agent(OBSERVATIONS), keras.models.load_model(file, compile=False)
    np.testing.assert_allclose(stock(OBSERVATIONS), expected, atol=1e-6)
    np.testing.assert_allclose(agents.load_policy(path)(OBSERVATIONS[0]), expected[0], atol=1e-6)


def test_a_file_that_keras_left_locked_is_read_and_rebuilt(inherited_locks, tmp_path):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    model.save(tmp_path / "model.h5")
    np.testing.assert_array_equal(
        read_h5(tmp_path / "model.h5").load()(OBSERVATIONS), model(OBSERVATIONS)
    )
