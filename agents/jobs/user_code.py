"""The user's own code and files, as they reach the other nodes of a cluster."""

import os
import shutil
import site
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from agents.errors import UsageError

_MOST_BYTES = 100 * 2**20
_OUTSIDE = "_outside"
# These mark a folder that no node needs: a venv, a conda environment, a run or a sweep.
_NOT_SHIPPED = ("pyvenv.cfg", "conda-meta", "progress.csv", "seeds.json", "study.db")


@dataclass(frozen=True)
class UserCode:
    """Where each folder that the user imports from is on a node, in the order of `sys.path`."""

    places: dict[str, str]
    working_directory: str = os.curdir

    @classmethod
    def in_place(cls) -> Self:
        """For nodes on this machine."""
        return cls({str(folder): str(folder) for folder in _own_folders()}, str(Path.cwd()))

    @classmethod
    def packed(cls, stage: Path) -> Self:
        """Copy into `stage` the working directory, and the modules of the user's other folders."""
        places, files, size = {}, {}, 0
        for index, folder in enumerate(_own_folders()):
            is_inside = folder.is_relative_to(Path.cwd())
            place = folder.relative_to(Path.cwd()) if is_inside else Path(_OUTSIDE, str(index))
            places[str(folder)] = place.as_posix()
            for path in _files(folder) if is_inside else _modules(folder):
                copy = stage / place / path.relative_to(folder)
                size += 0 if copy in files else path.stat().st_size
                files[copy] = path
                if size > _MOST_BYTES:
                    raise UsageError(
                        f"Ray's nodes get a copy of {folder}, which is over {_MOST_BYTES >> 20} MB "
                        f"by the time it comes to {path}. Run from a folder that holds only what "
                        "training needs."
                    )
        for copy, path in files.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        return cls(places)

    def place(self, path: str) -> str:
        """A node's name for a file in one of the folders. Any other text stays as it is."""
        folder = str(Path(path).parent)
        return f"{self.places[folder]}/{Path(path).name}" if folder in self.places else path

    def enter(self) -> None:
        """On a node, make imports and relative paths find what they find at home."""
        os.chdir(self.working_directory)
        own = [str(Path(place).absolute()) for place in self.places.values()]
        sys.path += [folder for folder in own if folder not in sys.path]


def _own_folders() -> list[Path]:
    """The working directory, and what else is on `sys.path` apart from installed packages."""
    homes = [sys.prefix, sys.base_prefix, site.getuserbase(), *site.getsitepackages()]
    folders = [Path.cwd()]
    for folder in (Path(entry).resolve() for entry in sys.path if Path(entry).is_dir()):
        is_installed = any(folder.is_relative_to(Path(home).resolve()) for home in homes)
        if not is_installed and folder not in (*folders, Path(__file__).resolve().parents[2]):
            folders.append(folder)
    return folders


def _files(top: Path) -> Iterator[Path]:
    for name, inner, files in os.walk(top, followlinks=True):
        inner[:] = [each for each in inner if _is_wanted(Path(name, each))]
        paths = (Path(name, file) for file in files if not file.startswith("."))
        yield from filter(Path.is_file, paths)


def _is_wanted(folder: Path) -> bool:
    if folder.name.startswith((".", "__pycache__")) or not os.access(folder, os.X_OK):
        return False
    is_loop = folder.parent.resolve().is_relative_to(folder.resolve())
    return not (is_loop or any((folder / mark).exists() for mark in _NOT_SHIPPED))


def _modules(folder: Path) -> Iterator[Path]:
    yield from filter(Path.is_file, folder.glob("*.py"))
    for marker in folder.glob("[!.]*/__init__.py"):
        yield from _files(marker.parent)
