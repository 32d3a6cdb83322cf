"""A model folder inside the .keras or .h5 file that `agent.save` writes. Keras passes it over."""

import atexit
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from agents.models.h5_file import editing, member, own_dataset, read_datasets, reading
from agents.system.memory import check_fits
from agents.system.storage import inflated_size, refusing_damage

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
    with refusing_damage(path, "Copy it again.", "is damaged"):
        files = _from_zip(path) if path.suffix == ".keras" else _from_h5(path)
    if not files:
        return None
    atexit.register(shutil.rmtree, top := tempfile.mkdtemp(), ignore_errors=True)
    (folder := Path(top, path.name)).mkdir()
    with refusing_damage(path, f"See that {top} has room.", "cannot be unpacked"):
        for name, content in files.items():
            (folder / Path(name).name).write_bytes(content)
    return folder


def _from_zip(path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        own = [x for x in archive.infolist() if x.filename.startswith(f"{_PLACE}/")]
        check_fits(2 * sum(map(inflated_size, own)), path, "Use another saved model.")
        return {x.filename: archive.read(x) for x in own if not x.filename.endswith(("/", "."))}


def _from_h5(path: Path) -> dict[str, bytes]:
    with reading(path) as file:
        if _PLACE not in file:
            return {}
        group = member(file, _PLACE)
        arrays = read_datasets([own_dataset(group, name) for name in group], path)
        return {name: array.tobytes() for name, array in zip(group, arrays, strict=True)}
