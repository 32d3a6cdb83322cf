"""What a group of seeds and a sweep share: a config that is checked just once."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from agents.config import AgentConfig
from agents.config.base import folded
from agents.errors import UsageError
from agents.imitation.sources import open_source
from agents.jobs.job import Job
from agents.training.inspection import inspect_run
from agents.training.rates import check_can_learn

if TYPE_CHECKING:
    from agents.agent import Agent


def checked(job: Job) -> "tuple[type[Agent], dict[str, Any], AgentConfig]":
    """`job.load()` and the whole config, so that a mistake is one error and not one a run."""
    if "seed" in job.overrides:
        raise UsageError("The seeds come from --seeds. Leave out --seed and --set seed=...")
    kind, cfg = job.load()
    given = folded(cfg | job.overrides)
    config, setup, _ = inspect_run(kind, kind.Config.from_dict(given), given)
    if not job.resume:
        check_can_learn(config, 0)
    if config.demonstrations is not None and not job.resume:  # checkpoints do not need it
        open_source(config.demonstrations, setup.task)
    return kind, cfg, config


@contextmanager
def without_repeated_warnings() -> Iterator[None]:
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
