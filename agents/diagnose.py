"""`python -m agents.diagnose`: why a run does not learn."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from agents.diagnosis.report import cases_in, entries, in_words
from agents.errors import run_command
from agents.results.pictures import check_can_plot, save_picture


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m agents.diagnose",
        description="Say what is wrong with a run, why, and which keys to try.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run, ended or not, or a group of seeds")
    add("--json", action="store_true", help="print a list, which is empty for a healthy run")
    add("--plot", type=Path, metavar="FILE", help="draw the run: .png, .svg or .pdf")
    arguments = parser.parse_args(argv)
    return run_command(lambda: _diagnose(arguments))


def _diagnose(arguments: argparse.Namespace) -> None:
    if arguments.plot:
        check_can_plot(arguments.plot)
    found = entries(cases := cases_in(arguments.run))
    if arguments.plot:
        from agents.diagnosis.picture import draw

        save_picture(lambda: draw(cases), arguments.plot)
    print(json.dumps(found, indent=2) if arguments.json else "\n".join(in_words(found)))


if __name__ == "__main__":
    raise SystemExit(main())
