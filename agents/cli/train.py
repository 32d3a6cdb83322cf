"""`python -m agents.<algorithm>`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agents.cli import flags
from agents.config.sources import absolute_source, parse_overrides, presets
from agents.errors import UsageError, naming_failures, run_command
from agents.jobs import seeds
from agents.jobs.cluster import on_ray
from agents.jobs.job import Job
from agents.runs import run_folder

if TYPE_CHECKING:
    from agents.agent import Agent


def main(algorithm: "str | type[Agent]", argv: Sequence[str] | None = None) -> int:
    """The command line of one of our algorithms by name, or of an agent class of your own."""
    name = algorithm if isinstance(algorithm, str) else algorithm.algorithm
    arguments = _parser(name).parse_args(argv)
    if arguments.list:
        return run_command(lambda: _list_presets(name))
    return run_command(lambda: _train(algorithm, arguments))


def _parser(name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"python -m agents.{name}",
        description=f"Train a {name.upper().replace('_', '-')} agent.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--cfg", metavar="NAME|FILE.py[:name]", help="a preset, or a dict in your own file")
    flags.add_environment_flags(parser, on_env="the environment; alone, it trains on defaults")
    add("--set", metavar="key=value", action="append", default=[], help="change a config key")
    add("--seed", type=flags.at_least(0), metavar="N", help="fixes the whole run (default: 0)")
    add("--seeds", type=flags.seed_list, metavar="0-4", help="one run each, in <run-dir>/seed-<n>")
    add("--device", metavar="auto|cpu|gpu|gpu:1", help="where to train (default: auto)")
    add("--workers", type=flags.at_least(0), metavar="N", help="processes that step environments")
    flags.add_placement_flags(parser, on_ray="workers or seeds")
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
    named = {name: getattr(arguments, name) for name in ("seed", "device", "workers")}
    given = {name: value for name, value in named.items() if value is not None}
    return parse_overrides(arguments.set) | given | flags.environment_keys(arguments)


@naming_failures()
def _train(algorithm: "str | type[Agent]", arguments: argparse.Namespace) -> int:
    overrides, folder = _overrides(arguments), arguments.resume or arguments.run_dir
    source = arguments.cfg and absolute_source(arguments.cfg)
    folder = folder and folder.expanduser()
    job = Job(algorithm, source, overrides, folder, resume=bool(arguments.resume))
    # What can be refused without TensorFlow is refused before its slow import.
    if not (job.resume or source or "environment" in overrides):
        raise UsageError("Say what to train on, with --cfg or --env. --list shows the presets.")
    if arguments.run_dir:
        run_folder.check_unused(folder)
        seeds.check_no_group(folder)
    if arguments.seeds or (job.resume and seeds.is_group(folder)):
        chosen = arguments.seeds or []
        return seeds.train_group(job, chosen, arguments.jobs, arguments.ray, arguments.quiet)
    if arguments.jobs:
        raise UsageError("--jobs says how many seeds run at once. Add --seeds, or leave it out.")
    recorded = run_folder.read_config(folder) if job.resume else {}
    if arguments.ray is None:
        job.train(arguments.quiet)
        return 0
    if not (recorded | job.load()[1] | overrides).get("workers"):
        raise UsageError("--ray runs workers or seeds on Ray. Add --workers N or --seeds 0-4.")
    with on_ray(arguments.ray):
        job.train(arguments.quiet)
    return 0
