"""Keeping a copy of a run folder on another machine, by sending only what has changed."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agents.runs.run_folder import CHECKPOINTS
from agents.system.storage import replacing

_ONLY_GROW = ("events.out.", "output.log")


@dataclass(frozen=True)
class Changes:
    written: dict[str, tuple[int, bytes]]  # by relative path: an offset, and the rest from there
    removed: list[str]

    def apply(self, folder: Path) -> None:
        # Checkpoints go last, so that the copy can be resumed even if this is cut short.
        for name in sorted(self.written, key=lambda name: name.startswith(CHECKPOINTS)):
            path, (offset, content) = folder / name, self.written[name]
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("r+b") if offset else replacing(path) as file:
                file.seek(offset)
                file.write(content)
        for name in self.removed:
            (folder / name).unlink(missing_ok=True)
            with suppress(OSError):  # unless it was the last file in there
                (folder / name).parent.rmdir()


class FolderSync:
    """Nothing may write to the folder during `changes`."""

    def __init__(self, folder: Path, skipped: Collection[str] = ()) -> None:
        self._folder, self._skipped = folder, skipped
        self._sent: dict[str, tuple[int, int, int]] = {}

    def changes(self) -> Changes:
        """Since the last call."""
        written, now = {}, {}
        for path in self._folder.rglob("*"):
            parts = path.relative_to(self._folder).parts
            is_hidden = any(part.startswith(".") for part in parts)  # locks and partial files
            if is_hidden or parts[0] in self._skipped or not path.is_file():
                continue
            name, status = "/".join(parts), path.stat()
            now[name] = (status.st_size, status.st_mtime_ns, status.st_ino)
            if now[name] != self._sent.get(name):
                known = self._sent[name][0] if name in self._sent else 0
                offset = known if name.startswith(_ONLY_GROW) and status.st_size >= known else 0
                with path.open("rb") as file:
                    file.seek(offset)
                    written[name] = (offset, file.read())
        # These two are absent only for the moment in which they are replaced.
        staying = ("models/best", "models/last")
        removed = [name for name in self._sent if name not in now and not name.startswith(staying)]
        self._sent = now
        return Changes(written, removed)
