"""Reading progress.csv, which may be half-written or have been through a spreadsheet."""

import csv
import io
import math
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from agents.errors import UsageError
from agents.runs.run_folder import PROGRESS_FILE

_TAIL_BYTES = 16_384
_REQUIRED = ("step", "episodes", "episode_return")
# Text in any other column is a callback's own, and that column is passed over.
_ALWAYS_NUMBERS = {*_REQUIRED, "episode_cost", "wall_seconds", "eval_return", "eval_cost"}
_FIX = (
    "If a spreadsheet saved it, save it again as UTF-8 CSV with commas between the cells, "
    "decimal points and no number formats."
)


def read_progress(path: Path) -> dict[str, np.ndarray]:
    """The columns of numbers, in the order of `step`. An empty cell is NaN."""
    return _columns(path, *_cells(path))


def rows_until(path: Path, step: int) -> tuple[list[str], list[list[str]]]:
    """The header and the cells of a run whose checkpoint is at `step`, in the order of steps."""
    header, rows = _cells(path, step)
    _columns(path, header, rows)  # refuses what `read_progress` would
    place = header.index("step")
    kept = [row for row in rows.values() if float(row[place]) <= step]
    named = [i for i, name in enumerate(header) if name or any(row[i] for row in kept)]
    kept.sort(key=lambda row: float(row[place]))
    names = [header[i] or f"column_{i + 1}" for i in named] if rows else []
    return names, [[row[i] for i in named] for row in kept]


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


def column_name(key: object) -> str:
    """A key of the logs as a name that is read back as it was written."""
    name = str(key)[: csv.field_size_limit() // 10].encode(errors="backslashreplace").decode()
    is_blank_or_ours = name.strip() in ("", *_ALWAYS_NUMBERS) and name not in _ALWAYS_NUMBERS
    return repr(name) if is_blank_or_ours else name


def _columns(path: Path, header: list[str], rows: dict[int, list[str]]) -> dict[str, np.ndarray]:
    lines, columns = list(rows), {}
    for index, name in enumerate(header):
        try:
            columns[name] = np.array([float(row[index] or "nan") for row in rows.values()])
        except ValueError:
            if name.partition("/")[0] in _ALWAYS_NUMBERS:
                line = next(line for line, row in rows.items() if not _is_number(row[index]))
                raise _bad(path, f"line {line} has {rows[line][index]!r} for {name}") from None
    for name in ("step", "episodes"):
        # 1.024 may be a thousand and twenty-four.
        for row in np.flatnonzero(columns[name] != np.round(columns[name])):
            cell = rows[lines[row]][header.index(name)]
            raise _bad(path, f"line {lines[row]} has {cell!r} for {name}, not a whole number")
    order = np.argsort(columns["step"], kind="stable")
    for row in order[1:][np.diff(columns["step"][order]) == 0]:
        raise _bad(path, f"line {lines[row]} repeats step {columns['step'][row]:.0f}")
    return {name: values[order] for name, values in columns.items() if name}


def _cells(path: Path, settled: int | None = None) -> tuple[list[str], dict[int, list[str]]]:
    """The header, and each whole row by its line number. That of step `settled` is whole."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
        lines = list(csv.reader(io.StringIO(text, newline="")))
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise _bad(path, str(error)) from None
    rows = {line: row for line, row in enumerate(lines, 1) if any(map(str.strip, row))}
    is_cut = not text.endswith(("\n", "\r"))
    if len(rows) <= is_cut:
        return list(_REQUIRED), {}
    header = _names(rows.pop(min(rows)))
    rows = {line: [cell.strip() for cell in row] for line, row in rows.items()}
    _check_header(path, header)
    if is_cut and len(lines) in rows:
        line, last = rows.popitem()
        place = header.index("step")
        is_repeat = any(row[place : place + 1] == [str(settled)] for row in rows.values())
        if last[place : place + 1] == [str(settled)] and not is_repeat:
            rows[line] = last
        elif len(last) >= len(header) and header[-1] not in _REQUIRED:
            rows[line] = [*last[:-1], ""]  # only its last cell can be cut short
    for line, row in rows.items():
        if any(row[len(header) :]):
            raise _bad(path, f"line {line} has {len(row)} cells for {len(header)} columns")
        row += [""] * (len(header) - len(row))
    return header, rows


def _names(header: list[str]) -> list[str]:
    """Spaces are a part of a name, except on a side where our own names have gained some."""
    ours = [name for name in header if name.strip() in _ALWAYS_NUMBERS]
    bare = header
    for strip in (str.lstrip, str.rstrip):
        if any(strip(name) != name for name in ours):
            bare = list(map(strip, bare))
    return [
        short.strip() and (short if bare.count(short) == 1 else name)
        for name, short in zip(header, bare, strict=True)
    ]


def _check_header(path: Path, header: list[str]) -> None:
    for name in _REQUIRED:
        if name not in header:
            for mark, marks in {";": "semicolons", "\t": "tabs", "|": "bars"}.items():
                if mark in header[0]:
                    raise _bad(path, f"its cells are separated by {marks}")
            raise _bad(path, f"its first row, which begins {header[0][:30]!r}, has no {name!r}")
    for name in filter(None, header):
        if header.count(name) > 1:
            raise _bad(path, f"it has two columns named {name!r}")


def _is_number(cell: str) -> bool:
    try:
        return not cell or math.isfinite(float(cell))
    except ValueError:
        return False


def _bad(path: Path, cause: str) -> UsageError:
    return UsageError(f"{path} cannot be read: {cause}. {_FIX}")
