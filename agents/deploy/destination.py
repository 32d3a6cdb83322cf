"""Where an export goes. Nothing there changes until the export is whole and checked."""

import shutil
import tempfile
from pathlib import Path

from agents.errors import UsageError

_SAVED_MODEL_FILES = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}


def description_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.json")


def check_destination(out: Path, is_folder: bool) -> None:
    """An export may replace an earlier one, but no folder of other files and no h5 file."""
    try:
        if not out.exists():
            fits = out.name != ".."
        elif is_folder:
            fits = out.is_dir() and {x.name for x in out.iterdir()} <= _SAVED_MODEL_FILES
            fits = fits and out.resolve() != Path.cwd()
        else:
            fits = out.is_file() and out.suffix != ".h5"
        if not fits or description_path(out).is_dir():
            kind = "folder" if is_folder else "file"
            raise UsageError(f"{out} exists, and is not an earlier export. Name a new {kind}.")
        tempfile.TemporaryFile(dir=next(x for x in out.parents if x.exists())).close()
    except OSError as error:
        raise _unwritable(out, error) from None


def deliver(export: Path, description: str, out: Path) -> None:
    """Copy a file or a folder next to `out`, then rename it and its description into place."""
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=out.parent) as folder:
            new, text, old = (Path(folder, name) for name in ("new", "text", "old"))
            shutil.move(export, new)
            text.write_text(description)
            if out.is_dir():
                out.rename(old)
            new.replace(out)
            text.replace(description_path(out))
    except OSError as error:
        raise _unwritable(out, error) from None


def _unwritable(out: Path, error: OSError) -> UsageError:
    return UsageError(f"{out} cannot be written ({error.strerror or error}). Choose another place.")
