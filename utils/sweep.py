"""`agents-sweep`: a search over config keys, with the winner scored on fresh seeds."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from agents.cli.flags import (
    add_environment_flags,
    add_placement_flags,
    at_least,
    environment_keys,
    seed_list,
)
from agents.config.sources import absolute_source, parse_overrides
from agents.errors import UsageError, missing_extra, naming_failures, run_command
from agents.jobs.job import Job
from agents.results.statistics import ENOUGH_SEEDS


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="agents-sweep",
        description="Search for a better config. The same command goes on with a stopped search.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("agent", metavar="AGENT", help="an algorithm, such as ppo")
    add("--cfg", metavar="NAME|FILE.py[:name]", help="the config that each trial changes")
    add_environment_flags(parser, on_env="the environment; alone, it starts at defaults")
    add("--set", metavar="key=value", action="append", default=[], help="change a config key")
    add("--space", required=True, type=Path, metavar="FILE.py", help="defines space(trial) -> dict")
    add("--run-dir", required=True, type=Path, metavar="DIR", help="the sweep's own folder")
    add("--trials", type=at_least(1), default=20, metavar="N", help="in all (default: 20)")
    add("--seeds", type=seed_list, default="0-2", metavar="0-2", help="of a trial (default: 0-2)")
    add("--fresh-seeds", type=seed_list, metavar="3-7", help="of the winner (default: the next 5)")
    add(
        "--column",
        default="episode_return",
        metavar="NAME",
        help="the column to maximise, such as eval_info/is_success (default: episode_return)",
    )
    add("--minimize", action="store_true", help="lower values of that column are better")
    add("--no-pruning", action="store_true", help="let every trial run to its end")
    add_placement_flags(parser, on_ray="trials")
    add("--quiet", action="store_true", help="print only warnings and the result")
    arguments = parser.parse_args(argv)
    return run_command(lambda: _sweep(arguments))


@naming_failures()
def _sweep(arguments: argparse.Namespace) -> int:
    overrides = parse_overrides(arguments.set) | environment_keys(arguments)
    if not (arguments.cfg or "environment" in overrides):
        raise UsageError("Say what to train on, with --cfg or --env.")
    seeds, after = arguments.seeds, arguments.seeds[-1] + 1
    fresh = arguments.fresh_seeds or list(range(after, after + ENOUGH_SEEDS))
    if used := sorted({*seeds} & {*fresh}):
        raise UsageError(f"Seed {used[0]} is in --seeds, so it is not fresh. Change --fresh-seeds.")
    try:
        from .search import Plan, search
        from .space import Space
    except ModuleNotFoundError:
        raise missing_extra("sweep", "agents-sweep") from None
    # From here on, imports find what they find under `python -m`: the user's own utils too.
    sys.path.insert(0, str(Path.cwd()))
    sys.modules.pop(__package__ or "", None)

    source = arguments.cfg and absolute_source(arguments.cfg)
    job = Job(arguments.agent, source, overrides, arguments.run_dir.expanduser())
    scoring = (arguments.column, not arguments.no_pruning, arguments.minimize)
    plan = Plan(arguments.trials, seeds, fresh, *scoring)
    space = Space(arguments.space.expanduser().resolve())
    return search(job, space, plan, arguments.jobs, arguments.ray, arguments.quiet)
