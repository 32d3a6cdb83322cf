"""Files that are either whole or absent, and nested arrays stored without pickle."""

import json
import math
import os
import shutil
import time
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Protocol, runtime_checkable

import numpy as np

from agents.errors import RunError, UsageError
from agents.system.memory import check_fits

FORMAT_VERSION = 6

# Nested dicts whose leaves are arrays or numbers.
State = dict[str, Any]


@runtime_checkable
class Stateful(Protocol):
    """Something that a checkpoint holds."""

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


def write_state(file: IO[bytes], state: State) -> None:
    """Write nested arrays as one npz."""
    np.savez(file, allow_pickle=False, **dict(_flatten(state)))


def read_state(path: Path, fix: str) -> State:
    """Read what `write_state` wrote. `fix` ends the message if the file is unusable."""
    state: State = {}
    with refusing_damage(path, fix), zipfile.ZipFile(path) as archive:
        check_fits(sum(map(inflated_size, archive.infolist())), path, "Free some memory.")
        for member in archive.infolist():
            *parents, leaf = member.filename.removesuffix(".npy").split("/")
            branch = state
            for parent in parents:
                branch = branch.setdefault(parent, {})
            with archive.open(member) as stream:
                branch[leaf] = array_from(stream, member.file_size)
    return state


def read_array(path: Path, fix: str) -> np.ndarray:
    """Read an .npy file."""
    with refusing_damage(path, fix), path.open("rb") as stream:
        check_fits(size := path.stat().st_size, path, fix)
        return array_from(stream, size)


def array_from(stream: IO[bytes], size: int) -> np.ndarray:
    """The array in `size` bytes of .npy. NumPy alone allocates whatever the header claims."""
    npy = np.lib.format
    is_short = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which could run code")
    if math.prod(shape) * max(dtype.itemsize, 1) > size:
        raise ValueError(f"an array of shape {shape} has only {size:,} bytes")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def inflated_size(member: zipfile.ZipInfo) -> int:
    # With the other methods, zipfile inflates past the size that a member declares.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename} has another compression than deflate")
    return member.file_size


@contextmanager
def refusing_damage(
    what: object, fix: str, fault: str = "is missing, damaged or holds code"
) -> Iterator[None]:
    """Around the reading of a file. Its parsers raise errors of many kinds on bad bytes."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        cause = repr(error) if isinstance(error, KeyError) else error
        raise UsageError(f"{what} {fault} ({cause}). {fix}") from None


def numbered(items: Any) -> State:
    """A sequence as a branch of a `State`."""
    return {str(index): item for index, item in enumerate(items)}


def in_order(branch: State) -> list[Any]:
    """The inverse of `numbered`."""
    return [branch[str(index)] for index in range(len(branch))]


def write_versioned_json(path: Path, document: Mapping[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **document}, indent=2)
    with replacing(path) as file:
        file.write(f"{text}\n".encode())


def read_versioned_json(path: Path, fix: str) -> dict[str, Any]:
    """Read one of our JSON files, refusing those of a later release."""
    with refusing_damage(path, fix, "is missing or damaged"):
        document = json.loads(path.read_bytes())
        version = int(document["format_version"])
    check_version(version, path)
    return document


def check_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise UsageError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade keras-agents."
        )


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete and on the disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        move(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def replace_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write the files beside `folder`, then rename them into its place."""
    partial, previous = folder.with_name(f".{folder.name}.partial"), displaced(folder)
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        for name, content in files.items():
            (partial / name).write_bytes(content)
        if folder.exists():
            shutil.rmtree(previous, ignore_errors=True)
            move(folder, previous)
        move(partial, folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    shutil.rmtree(previous, ignore_errors=True)


def move(source: Path, target: Path) -> None:
    """Rename. Windows refuses while another program, such as a virus scanner, has a file open."""
    for pause in (0.05, 0.2, 1, 3, None):
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if pause is None:
                raise RunError(
                    f"{target} cannot be replaced ({error.strerror}). Close any program that has "
                    "it open."
                ) from None
            time.sleep(pause)


def displaced(folder: Path) -> Path:
    """Where the old folder is if a process died between `replace_folder`'s two renames."""
    return folder.with_name(f".{folder.name}.previous")


def _flatten(state: State, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in state.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}/")
        else:
            yield prefix + name, value
