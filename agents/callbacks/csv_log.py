"""progress.csv."""

import csv
import io
from pathlib import Path

from keras.callbacks import Callback

from agents.runs.progress import Logs
from agents.runs.progress_file import column_name, rows_until
from agents.runs.run_folder import PROGRESS_FILE
from agents.system.storage import replacing


class ProgressCsv(Callback):
    """Appends a row an iteration, after dropping any that lie past the step it starts from."""

    def __init__(self, folder: Path, step: int) -> None:
        super().__init__()
        self._path = folder / PROGRESS_FILE
        self._columns: list[str] = []
        self._file: io.TextIOWrapper | None = None
        self._rewrite(step, [])

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        logs = {column_name(key): value for key, value in logs.items()}
        if not logs.keys() <= set(self._columns):
            self._rewrite(self.model.step, list(logs))
        assert self._file is not None
        csv.writer(self._file).writerow([logs.get(column) for column in self._columns])
        self._file.flush()

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _rewrite(self, step: int, wanted: list[str]) -> None:
        """Keep the whole rows up to `step`, and add the wanted columns that are new."""
        self.close()
        header, rows = rows_until(self._path, step) if self._path.exists() else ([], [])
        self._columns = list(dict.fromkeys(header + wanted))
        content = io.StringIO()
        if self._columns:
            padded = (row + [""] * (len(self._columns) - len(row)) for row in rows)
            csv.writer(content).writerows([self._columns, *padded])
        with replacing(self._path) as file:
            file.write(content.getvalue().encode())
        self._file = self._path.open("a", encoding="utf-8", errors="backslashreplace", newline="")
