"""`python -m agents.export`: a saved policy as one file for another runtime."""

import argparse
import contextlib
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from agents.cli.command import run_command
from agents.config.sources import load_config
from agents.deploy.destination import check_destination, description_path
from agents.deploy.folder import PathLike, find_model, read_description
from agents.errors import UsageError, missing_extra
from agents.startup import import_tensorflow

# format: the optional modules that it needs
_NEEDS = {"onnx": ["tf2onnx", "onnxruntime"], "litert": ["ai_edge_litert"], "savedmodel": []}


def export_policy(
    path: PathLike, format: str, out: PathLike, cfg: Mapping[str, Any] | None = None
) -> float:
    """Write the policy of a model or run folder to `out`, and its description to `out`.json.

    The file is first run in its own runtime. The result is its largest difference from the policy,
    as a share of the action range. `cfg` is needed only for an actor that plain h5 cannot hold.
    """
    if format not in _NEEDS:
        raise UsageError(f"Unknown format {format!r}. Choose from: {', '.join(_NEEDS)}.")
    if not all(map(find_spec, _NEEDS[format])):
        raise missing_extra("export", f"The {format} format")
    folder, out = find_model(path), Path(out).expanduser().absolute()
    check_destination(out, is_folder=format == "savedmodel")
    import_tensorflow()
    from agents.deploy.exporter import export

    return export(folder, format, out, cfg)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m agents.export",
        description="Write a saved policy for another runtime, and check it there.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "path", type=Path, metavar="PATH", help="a model folder, or a run folder for its last model"
    )
    add("--format", required=True, type=str.lower, choices=list(_NEEDS))
    add("--out", required=True, type=Path, metavar="FILE", help="a folder, for savedmodel")
    add("--cfg", metavar="FILE.py[:name]", help="the training config, if the actor needs its code")
    arguments = parser.parse_args(argv)
    return run_command(lambda: _report(arguments))


def _report(arguments: argparse.Namespace) -> None:
    path, out = arguments.path, arguments.out
    algorithm = read_description(find_model(path)).algorithm
    with contextlib.redirect_stdout(sys.stderr):  # configs and environments print too
        cfg = load_config(arguments.cfg, algorithm) if arguments.cfg else None
        difference = export_policy(path, arguments.format, out, cfg)
    print(f"Wrote {out} and {description_path(out)}")
    print(f"Largest difference from the policy: {difference:.1e} of the action range")


if __name__ == "__main__":
    raise SystemExit(main())
