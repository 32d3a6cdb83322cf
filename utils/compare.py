"""`agents-compare`: the final returns and learning curves of groups of runs."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agents.cli.flags import at_least
from agents.errors import run_command
from agents.results import Group, compare, read_runs
from agents.results.groups import by_environment
from agents.results.pictures import check_can_plot, save_picture
from agents.results.report import RIVALS, cautions, report

_AXES = {"steps": "step", "time": "wall_seconds"}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="agents-compare",
        description="Group runs by config, and compare the groups over their seeds.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("folders", nargs="+", metavar="DIR", help="a run folder, or any folder above some")
    add("--json", action="store_true", help="print a JSON list with one object a group")
    add("--plot", type=Path, metavar="FILE", help="draw learning curves: .png, .svg or .pdf")
    add("--by", choices=_AXES, default="steps", help="the plot's horizontal axis (default: steps)")
    add(
        "--column",
        default="episode_return",
        metavar="NAME",
        help="the column to compare, such as info/is_success (default: episode_return)",
    )
    add("--minimize", action="store_true", help="lower values of that column are better")
    add("--at", type=at_least(1), metavar="STEP", help="treat this step as the end of every run")
    add("--ignore", action="append", default=[], metavar="KEY", help="do not group by this key")
    arguments = parser.parse_args(argv)
    return run_command(lambda: _compare(arguments))


def _compare(arguments: argparse.Namespace) -> None:
    if arguments.plot:
        check_can_plot(arguments.plot)
    runs = read_runs(*arguments.folders)
    if arguments.at:
        runs = [run.until(arguments.at) for run in runs]
    groups = compare(runs, arguments.column, arguments.ignore, arguments.minimize)
    if arguments.plot:
        from .plot import draw

        save_picture(lambda: draw(groups, _AXES[arguments.by]), arguments.plot)
    if arguments.json:
        ranked = by_environment(groups)
        print(json.dumps([_record(g, ranked[g.environment][:RIVALS]) for g in groups], indent=2))
        sys.stderr.writelines(f"{line}\n" for line in cautions(groups))
    else:
        print(report(groups))


def _record(group: Group, rivals: list[Group]) -> dict[str, Any]:
    low, high = group.interval or (None, None)
    return {
        "name": group.name,
        "runs": len(group.runs),
        "mean": group.mean,
        "iqm": group.iqm,
        "low": low,
        "high": high,
        "environment": group.environment,
        "scores": group.scores,
        "unfinished": sum(not run.finished for run in group.runs),
        "cost": group.cost,
        "cost_limit": group.cost_limit,
        "beats": {rival.name: group.beats(rival) for rival in rivals if rival is not group},
    }
