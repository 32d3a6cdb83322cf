"""The flags that several commands share."""

import argparse
import math
import re
from collections.abc import Callable

_MOST_SEEDS = 10_000


def at_least(lowest: int, most: float = math.inf) -> Callable[[str], int]:
    """An argparse type."""

    def whole_number(text: str) -> int:
        if int(text) < lowest:
            raise argparse.ArgumentTypeError(f"must be {lowest} or more, not {text}")
        if int(text) > most:
            raise argparse.ArgumentTypeError(f"must be {most:,} or less, not {text}")
        return int(text)

    return whole_number


def add_placement_flags(parser: argparse.ArgumentParser, on_ray: str) -> None:
    parser.add_argument(
        "--jobs", type=at_least(1), metavar="N", help="runs at once (default: as the cores allow)"
    )
    parser.add_argument(
        "--ray",
        nargs="?",
        const="local",
        metavar="ADDRESS",
        help=f"{on_ray} on Ray; with no address, on a local instance",
    )


def seed_list(text: str) -> list[int]:
    """An argparse type for 0-4, 0,3,7 and mixtures of the two."""
    seeds: set[int] = set()
    for part in text.split(","):
        found = re.fullmatch(r"\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?", part)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not span or span[_MOST_SEEDS:]:
            raise argparse.ArgumentTypeError(
                f"takes a range such as 0-4 or a list such as 0,3,7, of at most {_MOST_SEEDS} "
                f"seeds, not {text!r}"
            )
        seeds.update(span)
    return sorted(seeds)
