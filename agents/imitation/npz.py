"""Steps in the environment's own terms, as an .npz file of demonstrations holds them.

A *recording* is a dict of arrays with one row a step. docs/demonstrations.md has the layout.
"""

import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from agents.spaces.nested import leaves, value_at
from agents.system.memory import check_fits
from agents.system.storage import (
    FORMAT_VERSION,
    array_from,
    check_version,
    inflated_size,
    refusing_damage,
    replacing,
)

Recording = dict[str, np.ndarray]
LABELS = "labels"  # what the controller would have done, where another chose the actions
_FIX = "Save plain arrays of numbers with numpy.savez, or use python -m agents.record."


def array_name(stem: str, path: Iterable[Any]) -> str:
    """'observations', or 'observations/arm/0' for a part of a Dict or Tuple."""
    return "/".join(map(str, (stem, *path)))


def arrays_of(stem: str, space: Any, value: Any) -> Recording:
    """Copies of a value's parts, since environments write over their observations."""
    return {array_name(stem, x): np.array(value_at(value, x)) for x, _ in leaves(space, stem)}


def write_recording(path: Path, recording: Recording) -> None:
    with replacing(path) as file:
        np.savez_compressed(file, allow_pickle=False, format_version=FORMAT_VERSION, **recording)


@contextmanager
def open_recording(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    """A recording whose arrays are read only when they are asked for."""
    with refusing_damage(path, _FIX, "cannot be read"):
        archive = zipfile.ZipFile(path)
    with archive:
        arrays = _Arrays(archive)
        version = arrays.get("format_version", np.array(0))
        if version.size == 1 and version.dtype.kind in "iu":
            check_version(version.item(), path)
        yield arrays


class _Arrays(Mapping[str, np.ndarray]):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {
            x.filename[:-4]: x for x in archive.infolist() if x.filename[-4:] == ".npy"
        }

    def __getitem__(self, name: str) -> np.ndarray:
        member = self._members[name]
        with refusing_damage(name, _FIX, "cannot be read"), self._archive.open(member) as stream:
            # It is held as it came, as the networks read it, and in replay.
            check_fits(3 * inflated_size(member), name, "Use fewer episodes.")
            return array_from(stream, member.file_size)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)
