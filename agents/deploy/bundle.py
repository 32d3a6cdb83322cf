"""A model folder inside the .keras or .h5 file that `agent.save` writes. Keras passes it over."""

import atexit
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from agents.errors import UsageError
from agents.models.h5_file import editing, reading
from agents.models.h5_reader import member, own_dataset

_PLACE = "keras_agents"


def embed(path: Path, files: Mapping[str, bytes]) -> None:
    if path.suffix == ".keras":
        with zipfile.ZipFile(path, "a") as archive:
            for name, content in files.items():
                archive.writestr(f"{_PLACE}/{name}", content)
    else:
        with editing(path) as file:
            for name, content in files.items():
                file[f"{_PLACE}/{name}"] = np.frombuffer(content, np.uint8)


def unpacked(path: Path) -> Path | None:
    """A copy of the folder that lasts as long as this process, or None if the file has none."""
    try:
        files = _from_zip(path) if path.suffix == ".keras" else _from_h5(path)
    except (OSError, ValueError, TypeError, KeyError, zipfile.BadZipFile) as error:
        raise UsageError(f"{path} is damaged ({error}). Copy it again.") from None
    if not files:
        return None
    atexit.register(shutil.rmtree, top := tempfile.mkdtemp(), ignore_errors=True)
    (folder := Path(top, path.name)).mkdir()
    for name, content in files.items():
        (folder / Path(name).name).write_bytes(content)
    return folder


def _from_zip(path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.startswith(f"{_PLACE}/")]
        return {name: archive.read(name) for name in names if not name.endswith(("/", "."))}


def _from_h5(path: Path) -> dict[str, bytes]:
    with reading(path) as file:
        if _PLACE not in file:
            return {}
        group = member(file, _PLACE)
        return {name: own_dataset(group, name)[()].tobytes() for name in group}
