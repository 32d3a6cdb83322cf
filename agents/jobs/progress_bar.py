"""One progress bar for many runs, read from the ends of their progress.csv."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from agents.runs.run_folder import PROGRESS_FILE

_TAIL_BYTES = 16_384


@contextmanager
def progress_bar(total: int, initial: int, unit: str, quiet: bool) -> Iterator[Any]:
    """A tqdm bar that warnings do not tear."""
    bar = tqdm(
        total=total,
        initial=initial,
        unit=f" {unit}",
        unit_scale=unit == "steps",
        dynamic_ncols=True,
        smoothing=0,
        miniters=0,
        mininterval=0.2 if sys.stderr.isatty() else 10,
        disable=quiet,
    )
    with bar, logging_redirect_tqdm([logging.getLogger("agents")]):
        yield bar


def latest(folder: Path) -> tuple[int, float | None]:
    """The run's step, and the return of its latest episodes."""
    step = 0
    with suppress(OSError, ValueError, IndexError), (folder / PROGRESS_FILE).open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        for row in reversed(file.read().split(b"\n")[1:-1]):
            cells = row.split(b",")
            step = step or int(cells[0])
            if cells[3]:
                return step, float(cells[3])
    return step, None
