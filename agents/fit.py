"""`python -m agents.fit`: a simulator from a plant's log."""

import argparse
import shlex
from collections.abc import Sequence

from agents.cli.flags import at_least
from agents.errors import naming_a_full_disk, run_command
from agents.fitted.simulator import fit_simulator


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m agents.fit",
        description="Fit a simulator to a log, and say whether to trust it.",
        allow_abbrev=False,
    )
    add, signal = parser.add_argument, "COLUMN|module:callable"
    add("table", metavar="LOG", help="a CSV, Parquet or .npz file, or minari:<dataset id>")
    add("--out", required=True, metavar="DIR", help="a new folder; train on it as fitted:DIR")
    add("--observe", default=(), metavar="A,B", help="the columns that the policy takes")
    add("--act", default=(), metavar="A,B", help="the columns that it gives")
    add("--reward", metavar=signal, help="what each row's action earned")
    add("--cost", metavar=signal, help="what it cost, for the safe agents")
    add("--time", metavar="COLUMN", help="orders the rows; a gap starts a new episode")
    add("--episode", metavar="COLUMN", help="names each row's episode")
    add(
        "--terminated", metavar="COLUMN", help="1 where the row's action ended its episode for good"
    )
    add("--discrete", action="store_true", help="the action is one column of choices")
    add("--seed", type=at_least(0), default=0, metavar="N", help="default: 0")
    arguments = parser.parse_args(argv)
    return run_command(lambda: _fit(arguments))


def _fit(arguments: argparse.Namespace) -> None:
    with naming_a_full_disk():
        print(fit_simulator(**vars(arguments)))
    name = shlex.quote(f"fitted:{arguments.out}")
    print(f"\nWrote {arguments.out}. Train on it with: python -m agents.ppo --env {name}")


if __name__ == "__main__":
    raise SystemExit(main())
