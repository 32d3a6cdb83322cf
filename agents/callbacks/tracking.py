"""Reporting to an experiment tracker, from a thread, so that it cannot stop or stall a run.

A tracker cannot take rows back. So the run folder notes what each was sent, and a run whose rows
do not begin with those, or which is a copy, gets a new run in the tracker.
"""

import hashlib
import json
import logging
import math
import numbers
import os
import queue
import tempfile
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from keras.callbacks import Callback

from agents.callbacks.tracker_clients import CLIENTS, HOME_VARIABLE, Row, TrackedRun
from agents.config.stored import as_text, record
from agents.errors import summary
from agents.runs.progress import Logs
from agents.runs.progress_file import read_progress
from agents.runs.run_folder import PROGRESS_FILE, locked
from agents.system.storage import write_versioned_json

log = logging.getLogger("agents")

PATIENCE = 60.0  # the seconds that a run's end waits for a tracker which gets no further
_PAUSE, _ROWS_A_CALL = 2.0, 100
_PLAIN = int | float | None
_TIMES = ("steps_per_second", "wall_seconds")


class Tracking(Callback):
    """Sends the config, the rows of progress.csv that the tracker lacks, and the last model."""

    def __init__(self, name: str, folder: Path | None) -> None:
        super().__init__()
        self._name, self._folder = name, folder
        self._file = folder and folder / f"tracker-{name}.json"
        self._rows, self._is_over = queue.SimpleQueue[Row](), threading.Event()
        self._files: dict[str, bytes] | None = None
        self._thread: threading.Thread | None = None
        self._last_heard, self._digest = 0.0, hashlib.sha256()
        self._home = os.environ.get(HOME_VARIABLE) or str(folder and folder.resolve())

    def on_train_begin(self, logs: Logs) -> None:
        agent, folder = self.model, self._folder
        key = uuid.uuid4().hex
        if folder is None:
            key = agent.progress.notes.setdefault("tracker_key", key)
        keys = {"algorithm": agent.algorithm, **record(agent.config)}
        config = {k: x if isinstance(x, _PLAIN) else as_text(x) for k, x in keys.items()}
        name = f"{agent.algorithm} {agent.source.name} seed {agent.config.seed}"
        columns = read_progress(folder / PROGRESS_FILE) if folder and agent.step else {}
        for cells in zip(*columns.values(), strict=True):
            self._rows.put(_numbers(dict(zip(columns, cells, strict=True))))
        run = TrackedRun(key, name, folder)
        self._thread = threading.Thread(target=self._report, args=[run, config], daemon=True)
        self._thread.start()

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self._thread and self._thread.is_alive():
            self._rows.put(_numbers(logs))

    def on_train_end(self, logs: Logs) -> None:
        self._files = self.model.model_files()

    def close(self) -> None:
        self._is_over.set()
        self._last_heard = time.monotonic()
        while self._thread and self._thread.is_alive():
            if time.monotonic() - self._last_heard > PATIENCE:
                log.warning(
                    f"The tracker {self._name} has not answered in {PATIENCE:g} s, and is left."
                )
                return
            self._thread.join(0.1)

    def _report(self, run: TrackedRun, config: dict[str, Any]) -> None:
        try:
            client, run, rows, noted = self._connect(run)
            client.begin(config)
            while rows := rows or self._next_rows():
                batch, rows = rows[:_ROWS_A_CALL], rows[_ROWS_A_CALL:]
                self._digest.update(_as_bytes(batch))
                if batch[-1]["step"] > noted:
                    self._note(run, batch[-1]["step"])  # first, since a crash may come between
                client.log(batch)
                self._last_heard = time.monotonic()
            with tempfile.TemporaryDirectory() as folder:
                for name, content in (self._files or {}).items():
                    Path(folder, name).write_bytes(content)
                if self._files:
                    client.save_model(Path(folder))
                client.finish(has_failed=self._files is None)
        except Exception as error:
            again = " --resume sends what it lacks, also once the run is complete."
            log.warning(
                f"The tracker {self._name} failed ({summary(error)[:300]}). Training goes on "
                f"without it.{again if self._folder else ''}"
            )

    def _connect(self, new: TrackedRun) -> tuple[Any, TrackedRun, list[Row], int]:
        """The client, its run, the rows that it took to choose that, and the step noted for it."""
        rows: list[Row] = []
        if earlier := self._noted():
            key, step, digest = earlier
            # After a crash, the rows past the checkpoint usually come again as they were.
            while (rows[-1]["step"] if rows else 0) < step and (more := self._next_rows()):
                rows += more
            client = CLIENTS[self._name](old := new._replace(key=key))
            repeated = hashlib.sha256(_as_bytes([row for row in rows if row["step"] <= step]))
            if repeated.hexdigest() == digest and client.last_step <= step:
                return client, old, rows, step
            client.supersede()
            log.warning(
                f"{self._name} holds rows that this run no longer has. That run is tagged "
                "'superseded', and a new one gets every row."
            )
        self._note(new, 0)
        return CLIENTS[self._name](new), new, rows, 0

    def _next_rows(self) -> list[Row]:
        """Empty only at the end."""
        while self._rows.empty() and not self._is_over.is_set():
            self._is_over.wait(_PAUSE)
        return [self._rows.get() for _ in range(self._rows.qsize())]

    def _note(self, run: TrackedRun, step: float) -> None:
        if self._file:
            sent = {"folder": self._home, "key": run.key, "step": int(step)}
            write_versioned_json(self._file, sent | {"digest": self._digest.hexdigest()})

    def _noted(self) -> tuple[str, int, str] | None:
        with suppress(OSError, ValueError, KeyError, TypeError):
            if self._file and (sent := json.loads(self._file.read_bytes()))["folder"] == self._home:
                return uuid.UUID(sent["key"]).hex, int(sent["step"]), sent["digest"]
        return None


def send_again(agent: Any) -> None:
    """Give the trackers of a complete run whatever they lack."""
    for name in agent.config.trackers or ():
        with locked(agent.run_dir), closing(Tracking(name, agent.run_dir)) as tracking:
            tracking.set_model(agent)
            tracking.on_train_begin({})
            tracking.on_train_end({})


def _numbers(logs: Mapping[str, Any]) -> Row:
    """As progress.csv gives them back."""
    return {
        name: float(str(x))
        for name, x in logs.items()
        if isinstance(x, numbers.Real) and not isinstance(x, bool) and math.isfinite(x)
    }


def _as_bytes(rows: Sequence[Row]) -> bytes:
    return "".join(str(sorted(row[x] for x in row if x not in _TIMES)) for row in rows).encode()
