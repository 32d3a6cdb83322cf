"""Reporting to an experiment tracker, from a thread, so that it cannot stop or stall a run."""

import logging
import math
import numbers
import queue
import tempfile
import threading
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras.callbacks import Callback

from agents.callbacks.tracker_clients import CLIENTS, Row, TrackedRun
from agents.config.stored import as_text, record
from agents.errors import summary
from agents.runs.progress import Logs
from agents.runs.progress_file import read_progress
from agents.runs.run_folder import PROGRESS_FILE

log = logging.getLogger("agents")

PATIENCE = 60.0  # the seconds that a run's end waits for a tracker which gets no further
_PAUSE, _ROWS_A_CALL = 2.0, 100


class Tracking(Callback):
    """Sends the config, the rows of progress.csv that the tracker lacks, and the last model."""

    def __init__(self, name: str, folder: Path | None) -> None:
        super().__init__()
        self._name, self._folder = name, folder
        self._rows, self._is_over = queue.SimpleQueue[Row](), threading.Event()
        self._files: dict[str, bytes] | None = None
        self._thread: threading.Thread | None = None
        self._last_heard = 0.0

    def on_train_begin(self, logs: Logs) -> None:
        agent, folder = self.model, self._folder
        key = agent.progress.notes.setdefault("tracker_key", uuid.uuid4().hex)
        keys = {"algorithm": agent.algorithm, **record(agent.config)}
        config = {
            k: x if isinstance(x, int | float | None) else as_text(x) for k, x in keys.items()
        }
        name = f"{agent.algorithm} {agent.source.name} seed {agent.config.seed}"
        columns = read_progress(folder / PROGRESS_FILE) if folder and agent.step else {}
        for cells in zip(*columns.values(), strict=True):
            self._rows.put(_numbers(dict(zip(columns, cells, strict=True))))
        run = TrackedRun(uuid.UUID(key).hex, name, config, folder)
        self._thread = threading.Thread(target=self._report, args=[run], daemon=True)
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

    def _report(self, run: TrackedRun) -> None:
        try:
            client = CLIENTS[self._name](run)
            while not (self._is_over.is_set() and self._rows.empty()):
                if self._rows.qsize() < _ROWS_A_CALL:
                    self._is_over.wait(_PAUSE)
                rows = [self._rows.get() for _ in range(min(self._rows.qsize(), _ROWS_A_CALL))]
                client.log([row for row in rows if row["step"] > client.last_step])
                self._last_heard = time.monotonic()
            with tempfile.TemporaryDirectory() as folder:
                for name, content in (self._files or {}).items():
                    Path(folder, name).write_bytes(content)
                if self._files:
                    client.save_model(Path(folder))
                client.finish(has_failed=self._files is None)
        except Exception as error:
            log.warning(
                f"The tracker {self._name} failed ({summary(error)[:300]}). Training goes on "
                "without it, and progress.csv has every row."
            )


def _numbers(logs: Mapping[str, Any]) -> Row:
    return {
        k: float(x) for k, x in logs.items() if isinstance(x, numbers.Real) and math.isfinite(x)
    }
