"""The progress bar of a run, of a group of seeds or of a sweep."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

log = logging.getLogger("agents")


@contextmanager
def progress_bar(
    total: int, initial: int, unit: str, quiet: bool = False, smoothing: float = 0
) -> Iterator[Any]:
    """A tqdm bar. A warning gets the bar's line to itself, and the bar comes back below it."""
    bar = tqdm(
        total=total,
        initial=initial,
        unit=f" {unit}",
        unit_scale=unit == "steps",
        dynamic_ncols=True,
        smoothing=smoothing,
        miniters=0,
        mininterval=0.2 if sys.stderr.isatty() else 10,
        disable=quiet,
    )

    def make_room(record: logging.LogRecord) -> bool:
        bar.clear()
        return True

    log.addFilter(make_room)
    try:
        yield bar
    finally:
        log.removeFilter(make_room)
        bar.close()
