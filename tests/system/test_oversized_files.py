"""Small files that declare more than any memory holds, and damaged ones."""

import io
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from agents import load_policy
from agents.errors import UsageError
from agents.system.storage import read_array, read_state

MODEL = Path(__file__).parents[1] / "formats/3/ppo/models/last"
HUGE = 10**13


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(MODEL, tmp_path / "model")


def header_alone():
    header = {"descr": "<f4", "fortran_order": False, "shape": (HUGE,)}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue()


def write_zip(path, name, size=None, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr(name, header_alone())
        if size:
            archive.getinfo(name).file_size = size


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "has only 128 bytes"),
        ({"size": 5 * HUGE}, "would take 50,000.0 GB"),
        ({"method": zipfile.ZIP_BZIP2}, "another compression"),
    ],
)
def test_moments(model, keys, message):
    write_zip(model / "env.npz", "a.npy", **keys)
    with pytest.raises(UsageError, match=f"env.npz.*{message}"):
        load_policy(model)


def test_a_lone_array(tmp_path):
    (tmp_path / "a.npy").write_bytes(header_alone())
    with pytest.raises(UsageError, match="has only 128 bytes"):
        read_array(tmp_path / "a.npy", "")


def test_weights(model):
    with h5py.File(model / "actor.h5", "r+") as file:
        layer = next(x for x in file["model_weights"].values() if len(x.attrs["weight_names"]))
        del layer[name := layer.attrs["weight_names"][0]]
        layer.create_dataset(name, (HUGE,), "f4", chunks=(1024,))
    with pytest.raises(UsageError, match=r"actor\.h5 would take"):
        load_policy(model)


def test_the_folder_inside_a_saved_file(tmp_path):
    write_zip(tmp_path / "agent.keras", "keras_agents/env.npz", HUGE)
    with h5py.File(tmp_path / "agent.h5", "w") as file:
        file.create_dataset("keras_agents/env.npz", (HUGE,), "u1", chunks=(1024,))
    for name in ("agent.keras", "agent.h5"):
        with pytest.raises(UsageError, match=f"{name} would take"):
            load_policy(tmp_path / name)


def test_a_compressed_state_that_is_damaged_anywhere_is_refused_or_gives_the_same(tmp_path):
    np.savez_compressed(file := tmp_path / "state.npz", a=np.arange(50))
    whole, refused = file.read_bytes(), 0
    for place in range(len(whole)):
        file.write_bytes(whole[:place] + b"\xff" + whole[place + 1 :])
        try:
            assert read_state(file, "")["a"].tolist() == list(range(50))
        except UsageError:
            refused += 1
    assert refused > 100
