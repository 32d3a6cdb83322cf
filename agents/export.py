"""`python -m agents.export`: a saved policy as one file for another runtime."""

import argparse
import contextlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from agents.cli.flags import add_environment_flags, at_least, environment_keys
from agents.config.base import folded
from agents.config.sets import most_items
from agents.config.stored import restore_value
from agents.deploy.description import Description, read_description
from agents.deploy.destination import NEEDS, checked_destination, description_path
from agents.deploy.folder import PathLike, find_model, read_normalizer, read_policy
from agents.errors import UsageError, run_command
from agents.models.h5_file import read_h5
from agents.runs.environment_keys import outer_wrappers, record_environment
from agents.saved_policy import config_for, rebuilt
from agents.system.lazy import tf
from agents.system.startup import import_tensorflow


def export_policy(
    path: PathLike,
    format: str,
    out: PathLike,
    cfg: Mapping[str, Any] | None = None,
    max_items: int | None = None,
) -> float | None:
    """Write the policy of a model or run folder to `out`, and its description to `out`.json.

    The file is first run in its own runtime. The result is its largest difference from the policy,
    as a share of the action range, or None for C without a compiler.
    `cfg` is needed only for an actor that plain h5 cannot hold. `max_items` is the number of rows
    that C has room for in each set, if not that of training.
    """
    return _export(path, format, out, cfg, {}, max_items)


def _export(
    path: PathLike,
    format: str,
    out: PathLike,
    cfg: Mapping[str, Any] | None,
    named: dict[str, Any],
    max_items: int | None,
) -> float | None:
    out, folder = checked_destination(format, out), find_model(path)
    import_tensorflow()
    from agents.deploy.exporter import export
    from agents.system.devices import select_device

    model, stored = read_description(folder), read_h5(folder / "actor.h5")
    with tf.device(select_device("cpu")):  # which finds the devices quietly
        if stored.architecture:
            read_policy(folder)  # refuses files that do not belong together
        actor = stored.load() if stored.architecture else rebuilt(folder, cfg).actor
    keys = folded({"env_kwargs": restore_value(model.env_keys.get("env_kwargs", {})), **named})
    kept = {name: x for name, x in model.env_keys.items() if name not in keys}
    model = replace(model, env_keys=kept | record_environment(keys))
    if "env_wrappers" in named:
        model = replace(model, needs_wrappers=outer_wrappers(named))
    if max_items is not None:
        model = _with_rows(model, format, most_items.accepts(max_items) and max_items)
    return export(model, actor, read_normalizer(folder, model), format, out)


def _with_rows(model: Description, format: str, rows: int) -> Description:
    sets = model.observations.sets
    if not (format == "c" and sets and sets.has_any_rows and rows):
        raise UsageError(
            "max_items is a whole number from 1 to 100,000, for the C export of a policy with sets "
            "and the default networks. The other formats take any number of rows."
        )
    task = model.policy.task.resized((rows,) * len(sets.each))
    return replace(model, policy=model.policy.in_task(task))


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m agents.export",
        description="Write a saved policy for another runtime, and check it there.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("path", type=Path, metavar="PATH", help="a model folder, or a run for its last model")
    add("--format", required=True, type=str.lower, choices=list(NEEDS))
    add("--out", required=True, type=Path, metavar="FILE", help="a folder, for savedmodel")
    add("--cfg", metavar="FILE.py[:name]", help="the training config, if the actor needs its code")
    add("--max-items", type=at_least(1), metavar="N", help="for C: the rows of each set")
    add_environment_flags(parser, on_env=None)
    arguments = parser.parse_args(argv)
    return run_command(lambda: _report(arguments))


def _report(arguments: argparse.Namespace) -> None:
    path, out = arguments.path, arguments.out
    with contextlib.redirect_stdout(sys.stderr):  # configs and environments print too
        cfg = config_for(find_model(path), arguments.cfg) if arguments.cfg else None
        difference = _export(
            path, arguments.format, out, cfg, environment_keys(arguments), arguments.max_items
        )
    header = f", {out.with_suffix('.h')}" if arguments.format == "c" else ""
    print(f"Wrote {out}{header} and {description_path(out)}")
    if difference is not None:
        print(f"Largest difference from the policy: {difference:.1e} of the action range")


if __name__ == "__main__":
    raise SystemExit(main())
