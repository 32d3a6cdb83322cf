"""Opening h5 files without HDF5's locks.

A child process that starts while a file is open, as a tracker's may, keeps its lock after we have
closed it. HDF5 takes and heeds no lock when it is given a file object in place of a path.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py


@contextmanager
def reading(path: Path) -> Iterator[h5py.File]:
    with path.open("rb") as stream, h5py.File(stream, "r") as file:
        yield file


@contextmanager
def editing(scratch: Path) -> Iterator[h5py.File]:
    """Change a file that nobody else reads yet."""
    content = io.BytesIO(scratch.read_bytes())
    with h5py.File(content, "r+") as file:
        yield file
    scratch.unlink()  # any lock from Keras' writing stays with the old file
    scratch.write_bytes(content.getbuffer())
