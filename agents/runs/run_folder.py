"""A run's folder: claiming it, locking it, and its config.json. No TensorFlow here."""

import itertools
import platform
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from agents.config.fingerprints import note_training
from agents.config.stored import differs, run_length, without
from agents.errors import UsageError
from agents.migrations.configs import migrated_run, spanning
from agents.system.storage import read_versioned_json, refusing_damage, write_versioned_json
from agents.version import __version__

CONFIG_FILE, PROGRESS_FILE, CHECKPOINTS = "config.json", "progress.csv", "checkpoint"
# The entries of config.json that are not config keys.
STOPPED = "stopped_by_callback"  # at which step
EARLIER = "earlier"  # the first values of keys that changed after the run had results
ABOUT_THE_RUN = ("format_version", "algorithm", "source", "versions", STOPPED, EARLIER)
_PACKAGES = {"tensorflow", "keras", "tensorflow_probability", "gymnasium", "numpy", "mujoco"}


class RunFolder:
    """One agent's. It is made when `path` is first read, so an agent that only acts leaves none."""

    def __init__(self, algorithm: str, path: Path | None, make: Callable[[], Path | None]) -> None:
        self._algorithm, self._path, self._make = algorithm, path, make
        self._left_at: list[Path] | None = None  # its checkpoints, when this agent last wrote
        self.source: dict[str, Any] | None = None  # see `source_record`

    @property
    def path(self) -> Path | None:
        self._path = self._path or self._make()
        return self._path

    @property
    def can_resume(self) -> bool:
        return bool(self._left_at)

    def take_over(self) -> None:
        """Go on with the run that is in the folder."""
        assert self._path is not None
        self._left_at = saved_checkpoints(self._path)
        self.source = read_config(self._path).get("source")

    def note_stop(self, step: int) -> None:
        """A callback has ended the run on purpose, so it counts as finished."""
        if self._path:
            document = read_config(self._path) | {STOPPED: step}
            write_versioned_json(self._path / CONFIG_FILE, document)

    @contextmanager
    def writing(self, keys: dict[str, Any]) -> Iterator[Path | None]:
        """The folder, locked and with its config.json, or None if the run writes nothing."""
        with ExitStack() as stack:
            stack.callback(note_training)
            if (folder := self.path) is None:
                yield None
                return
            stack.enter_context(locked(folder))
            if self._left_at is None:
                check_unused(folder)
            elif saved_checkpoints(folder) != self._left_at:
                raise UsageError(f"Another process has gone on with {folder}. Resume it afresh.")
            if not has_no_results(folder):
                before = read_config(folder)
                changed = {name: before[name] for name in changed_keys(before, keys)}
                changed.pop("total_steps", None)
                keys = keys | {EARLIER: without("fingerprint", changed) | before.get(EARLIER, {})}
            about = {"algorithm": self._algorithm, "source": self.source, "versions": _versions()}
            write_versioned_json(folder / CONFIG_FILE, about | keys)
            try:
                yield folder
            finally:
                self._left_at = saved_checkpoints(folder)


def new_run_folder(log_dir: str, agent_name: str, environment: str) -> Path:
    """Make `<log_dir>/<agent>/<environment>/<time>`, with a suffix if that is taken."""
    name = re.sub(r"[^\w.-]+", "_", environment).strip("._")[:100] or "environment"
    parent = Path(log_dir).expanduser().absolute() / agent_name / name
    stamp = time.strftime("%Y%m%d-%H%M%S")
    _make(parent)
    for attempt in itertools.count(1):
        folder = parent / (stamp if attempt == 1 else f"{stamp}-{attempt}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def check_unused(folder: Path) -> None:
    if any((folder / x).exists() for x in (CONFIG_FILE, PROGRESS_FILE, CHECKPOINTS, "models")):
        raise UsageError(
            f"{folder} already holds a run. Choose another folder, or go on with --resume {folder}"
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes out. The lock goes with its process, however that ends."""
    _make(folder)
    try:
        held = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UsageError(
            f"{folder} is in use by a run that is still going. Stop that one first."
        ) from None
    with held:
        yield


def _versions() -> dict[str, str]:
    versions = {"keras-agents": __version__, "python": platform.python_version()}
    for package in sorted(_PACKAGES):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def read_config(folder: Path) -> dict[str, Any]:
    """config.json: every config key, and those in `ABOUT_THE_RUN`."""
    file, fix = folder / CONFIG_FILE, f"Give the folder of a run, with {CONFIG_FILE} in it."
    document = read_versioned_json(file, fix)
    with refusing_damage(file, "Restore it from a copy.", "is damaged"):
        return migrated_run(document, saved_checkpoints(folder))


def config_keys(document: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in document.items() if name not in ABOUT_THE_RUN}


def changed_keys(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """Of two recorded configs. A schedule may state the run's length, or follow it."""
    following = spanning(after, run_length(before))
    shared = (name for name in after if name in before)
    return [x for x in shared if differs(before[x], after[x]) and differs(before[x], following[x])]


def saved_checkpoints(folder: Path) -> list[Path]:
    """Oldest first. Each is named by its step."""
    found = [path for path in (folder / CHECKPOINTS).glob("*.npz") if path.stem.isdecimal()]
    return sorted(found, key=lambda path: int(path.stem))


def has_no_results(folder: Path) -> bool:
    """Whether the run has neither a checkpoint nor a row of progress."""
    progress = folder / PROGRESS_FILE
    return not (saved_checkpoints(folder) or (progress.exists() and progress.stat().st_size))


def _make(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"The folder {folder} cannot be made ({error.strerror}). Choose another place."
        ) from None
