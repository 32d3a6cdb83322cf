"""`python -m agents.<algorithm>`."""

import argparse
import gc
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import agents
from agents.cli.command import at_least, run_command
from agents.config.sources import absolute_source, load_config, parse_overrides, presets
from agents.errors import UsageError
from agents.startup import import_tensorflow, without_collection
from agents.training import run_folder
from agents.training.resuming import source_record

if TYPE_CHECKING:
    from agents.agent import Agent


def main(algorithm: "str | type[Agent]", argv: Sequence[str] | None = None) -> int:
    """The command line of one of our algorithms by name, or of an agent class of your own."""
    name = algorithm if isinstance(algorithm, str) else algorithm.algorithm
    arguments = _parser(name).parse_args(argv)
    if arguments.list:
        return run_command(lambda: _list_presets(name))
    return run_command(lambda: _train(algorithm, name, arguments))


def _parser(name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"python -m agents.{name}",
        description=f"Train a {name.upper().replace('_', '-')} agent.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--cfg", metavar="NAME|FILE.py[:name]", help="a preset, or a dict in your own file")
    add("--env", metavar="ID|module:callable", help="the environment; alone, it trains on defaults")
    add("--set", metavar="key=value", action="append", default=[], help="change a config key")
    add("--seed", type=at_least(0), metavar="N", help="fixes the whole run (default: 0)")
    add("--device", metavar="auto|cpu|gpu|gpu:1", help="where to train (default: auto)")
    add("--workers", type=at_least(0), metavar="N", help="processes that step the environments")
    add("--quiet", action="store_true", help="print only warnings and the result")
    add("--list", action="store_true", help="list the presets")
    place = parser.add_mutually_exclusive_group().add_argument
    place("--run-dir", metavar="DIR", type=Path, help="the run's own folder")
    place("--resume", metavar="RUN", type=Path, help="go on in that folder")
    return parser


def _list_presets(name: str) -> None:
    for preset, cfg in presets(name).items():
        print(f"{preset:24}{cfg['environment']:36}{int(cfg.get('total_steps', 1e6)):>10,} steps")


def _overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    flags = {name: getattr(arguments, name) for name in ("seed", "device", "workers")}
    flags["environment"] = arguments.env
    return parse_overrides(arguments.set) | {k: v for k, v in flags.items() if v is not None}


def _train(algorithm: "str | type[Agent]", name: str, arguments: argparse.Namespace) -> None:
    overrides = _overrides(arguments)
    # What can be refused without TensorFlow is refused before its slow import.
    if arguments.resume:
        run_folder.read_config(arguments.resume.expanduser())
    elif not (arguments.cfg or "environment" in overrides):
        raise UsageError("Say what to train on, with --cfg or --env. --list shows the presets.")
    elif arguments.run_dir:
        run_folder.check_unused(arguments.run_dir.expanduser())
    with without_collection():
        if ".py" in (arguments.cfg or ""):
            import_tensorflow()  # the user's file may import it, noisily
        cfg = load_config(arguments.cfg, name) if arguments.cfg else {}
        kind = agents.agent_class(algorithm) if isinstance(algorithm, str) else algorithm
        gc.freeze()  # the imports' objects live to the end, so no collection need visit them

    if arguments.resume:
        agent = _resumed(kind, cfg, overrides, arguments)
    else:
        agent = kind(cfg | overrides, run_dir=arguments.run_dir, quiet=arguments.quiet)
    if arguments.cfg:
        agent.run.source = source_record(absolute_source(arguments.cfg), cfg)
    if agent.step >= agent.config.total_steps:
        print("This run is complete. --set total_steps=... extends it.")
    else:
        agent.learn()
    from agents.training.console import closing_lines

    print("\n".join(closing_lines(agent)))


def _resumed(
    kind: "type[Agent]", cfg: dict[str, Any], overrides: dict[str, Any], arguments: Any
) -> "Agent":
    """A config that is given again brings its code and its edits, and undoes no earlier --set."""
    began_with = (run_folder.read_config(arguments.resume.expanduser()).get("source") or {}).get(
        "keys", {}
    )
    now = source_record("", cfg)["keys"]
    edits = {
        k: v
        for k, v in cfg.items()
        if callable(v) or k not in began_with or began_with[k] != now[k]
    }
    return kind.resume(arguments.resume, edits | overrides, quiet=arguments.quiet)
