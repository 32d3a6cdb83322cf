"""What a group of seeds and a sweep share: their flags, and a config that is checked just once."""

import argparse
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from agents.cli.command import at_least
from agents.cli.job import Job
from agents.config import AgentConfig
from agents.config.record import differs
from agents.envs.source import EnvSource
from agents.errors import UsageError

if TYPE_CHECKING:
    from agents.agent import Agent

_MOST_SEEDS = 10_000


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


def checked(job: Job) -> "tuple[type[Agent], dict[str, Any], AgentConfig]":
    """`job.load()` and the whole config, so that a mistake is one error and not one a run."""
    if "seed" in job.overrides:
        raise UsageError("The seeds come from --seeds. Leave out --seed and --set seed=...")
    kind, cfg = job.load()
    config = kind.Config.from_dict(cfg | job.overrides)
    EnvSource(config.environment).make().close()
    return kind, cfg, config


@contextmanager
def saying_once() -> Iterator[None]:
    """Every run of a config has the same warnings."""
    said = set()

    def is_new(record: logging.LogRecord) -> bool:
        was_said = record.getMessage() in said
        said.add(record.getMessage())
        return not was_said

    logging.getLogger("agents").addFilter(is_new)
    try:
        yield
    finally:
        logging.getLogger("agents").removeFilter(is_new)


def changed_keys(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """Of two dicts of recorded values."""
    return sorted(
        name
        for name in {*before, *after}
        if name not in before or name not in after or differs(before[name], after[name])
    )
