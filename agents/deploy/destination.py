"""Where an export goes. Nothing there changes until the export is whole and checked."""

import hashlib
import json
import re
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from agents.deploy.folder import PathLike
from agents.errors import UsageError, missing_extra
from agents.system.storage import move

# format: the optional modules that it needs
NEEDS = {
    "onnx": ["tf2onnx", "onnxruntime"],
    "litert": ["ai_edge_litert"],
    "savedmodel": [],
    "c": [],
}
_SAVED_MODEL_FILES = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}


def description_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.json")


def format_of(path: PathLike, format: str | None) -> str:
    """The format that is named, also by Keras' name for it, or else that of the file's suffix."""
    suffix = Path(path).suffix.lower()
    if format is None and suffix in (".h5", ".keras"):
        raise UsageError(
            f"export writes .onnx, .tflite, .c or a SavedModel. For {suffix}, use save."
        )
    if format is None:
        return {".onnx": "onnx", ".tflite": "litert", ".c": "c"}.get(suffix, "savedmodel")
    return "savedmodel" if format == "tf_saved_model" else format


def checked_destination(format: str, path: PathLike) -> Path:
    """An export may replace an earlier one or something empty, and nothing else."""
    if format not in NEEDS:
        raise UsageError(f"Unknown format {format!r}. Choose from: {', '.join(NEEDS)}.")
    if not all(map(find_spec, NEEDS[format])):
        raise missing_extra("export", f"The {format} format")
    out, is_folder = Path(path).expanduser().absolute(), format == "savedmodel"
    if format == "c" and not re.fullmatch(r"[^\"'\\?\x00-\x1f]+\.c", out.name):
        raise UsageError(
            f"{out.name!r} cannot name a C file. End it in .c, and use no quotes or ?."
        )
    try:
        if format == "c" and not _is_our_header(out):
            raise UsageError(
                f"{out.with_suffix('.h')} exists, and is not an earlier export's. Rename one."
            )
        if not _is_replaceable(out, is_folder):
            kind = "folder" if is_folder else "file"
            raise UsageError(
                f"{out} exists, and is not an earlier export that {description_path(out).name} "
                f"describes. Name a new {kind}, or delete it."
            )
        if description_path(out).exists() and not _description(out):
            raise UsageError(
                f"The export's description would replace {description_path(out)}. "
                "Choose another name."
            )
        tempfile.TemporaryFile(dir=next(x for x in out.parents if x.exists())).close()
    except OSError as error:
        raise _unwritable(out, error) from None
    return out


def deliver(
    export: Path, description: dict[str, Any], out: Path, header: Path | None = None
) -> None:
    """Copy a file or a folder next to `out`, then rename it and its description into place."""
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=out.parent) as folder:
            new, text, old = (Path(folder, name) for name in ("new", "text", "old"))
            shutil.move(export, new)
            if header:
                description = description | {"header_sha256": _digest(header)}
                header = Path(shutil.move(header, Path(folder, "header")))
            text.write_text(json.dumps(description | {"sha256": _digest(new)}, indent=2) + "\n")
            if out.is_dir():
                move(out, old)
            move(new, out)
            if header:
                move(header, out.with_suffix(".h"))
            move(text, description_path(out))
    except OSError as error:
        raise _unwritable(out, error) from None


def _is_replaceable(out: Path, is_folder: bool) -> bool:
    if not out.exists():
        return out.name != ".."
    if not (out.is_dir() if is_folder else out.is_file()) or out.resolve() == Path.cwd():
        return False
    if is_folder and not {x.name for x in out.iterdir()} <= _SAVED_MODEL_FILES:
        return False
    if not (any(out.iterdir()) if is_folder else out.stat().st_size):
        return True
    # Another model may have taken the export's place. Before format 4, there is no digest to tell.
    about = _description(out)
    return bool(about) and ("sha256" not in about or about["sha256"] == _digest(out))


def _is_our_header(out: Path) -> bool:
    header = out.with_suffix(".h")
    is_blank = not header.exists() or (header.is_file() and not header.stat().st_size)
    return is_blank or _description(out).get("header_sha256") == _digest(header)


def _description(out: Path) -> dict[str, Any]:
    """Empty unless it is one of ours."""
    try:
        about = dict(json.loads(description_path(out).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
    return about if about.keys() >= {"format_version", "format", "inputs", "output"} else {}


def _digest(export: Path) -> str:
    """Of a file, or of a folder's files end to end."""
    digest = hashlib.sha256()
    for file in filter(Path.is_file, [export, *sorted(export.rglob("*"), key=Path.as_posix)]):
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


def _unwritable(out: Path, error: OSError) -> UsageError:
    return UsageError(f"{out} cannot be written ({error.strerror or error}). Choose another place.")
