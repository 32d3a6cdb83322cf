"""Steps in the environment's own terms, as an .npz file of demonstrations holds them.

A *recording* is a dict of arrays with one row a step. docs/demonstrations.md has the layout.
"""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from agents.errors import UsageError
from agents.spaces.nested import leaves, value_at
from agents.system.storage import FORMAT_VERSION, check_version, replacing

Recording = dict[str, np.ndarray]
LABELS = "labels"  # what the controller would have done, where another chose the actions


def array_name(stem: str, path: Iterable[Any]) -> str:
    """'observations', or 'observations/arm/0' for a part of a Dict or Tuple."""
    return "/".join(map(str, (stem, *path)))


def arrays_of(stem: str, space: Any, value: Any) -> Recording:
    """Copies of a value's parts, since environments write over their observations."""
    return {array_name(stem, x): np.array(value_at(value, x)) for x, _ in leaves(space, stem)}


def write_recording(path: Path, recording: Recording) -> None:
    with replacing(path) as file:
        np.savez_compressed(file, allow_pickle=False, format_version=FORMAT_VERSION, **recording)


def read_recording(path: Path) -> Recording:
    recording, name = {}, None
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            members: Any = arrays.zip
            check_room(sum(x.file_size for x in members.infolist()), str(path))
            for name in arrays.files:
                recording[name] = np.asarray(arrays[name])
    except UsageError:
        raise
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
        if name and "allow_pickle" in str(error):
            raise UsageError(
                f"{path}: {name} holds pickled Python objects, which could run code, and is not "
                "loaded. Save plain arrays of numbers, with all episodes end to end."
            ) from None
        raise UsageError(
            f"{path} cannot be read ({error}). Write it with numpy.savez, or with "
            "python -m agents.record."
        ) from None
    version = recording.pop("format_version", np.array(0))
    check_version(version.item() if version.size == 1 and version.dtype.kind in "iu" else 0, path)
    return recording


def check_room(size: int, name: str) -> None:
    """Demonstrations are held as they came, as the networks read them, and in replay."""
    if 3 * size > (free := psutil.virtual_memory().available):
        raise UsageError(
            f"{name} would take {3 * size / 1e9:,.1f} GB of memory, and {free / 1e9:.1f} GB is "
            "free. Use fewer episodes."
        )
