"""Reading progress.csv, which may be half-written or have been through a spreadsheet."""

import csv
import io
import math
from pathlib import Path

import numpy as np

from agents.errors import UsageError

_REQUIRED = ("step", "episodes", "episode_return")
# Text in any other column is a callback's own, and that column is passed over.
_ALWAYS_NUMBERS = {*_REQUIRED, "episode_cost", "wall_seconds", "eval_return", "eval_cost"}
_FIX = (
    "If a spreadsheet saved it, save it again as UTF-8 CSV with commas between the cells, "
    "decimal points and no number formats."
)


def read_progress(path: Path) -> dict[str, np.ndarray]:
    """The columns of numbers, in the order of `step`. An empty cell is NaN."""
    header, rows = _cells(path)
    lines, columns = list(rows), {}
    for index, name in enumerate(header):
        try:
            columns[name] = np.array([float(row[index] or "nan") for row in rows.values()])
        except ValueError:
            if name in _ALWAYS_NUMBERS:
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


def _cells(path: Path) -> tuple[list[str], dict[int, list[str]]]:
    """The header, and each whole row by its line number."""
    try:
        text = path.read_text("utf-8-sig")
        rows = {
            line: [cell.strip() for cell in row]
            for line, row in enumerate(csv.reader(io.StringIO(text)), 1)
            if any(map(str.strip, row))
        }
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise _bad(path, str(error)) from None
    is_cut = not text.endswith("\n")
    if len(rows) <= is_cut:
        return list(_REQUIRED), {}
    header = rows.pop(min(rows))
    _check_header(path, header)
    if is_cut and any(map(str.strip, text.rpartition("\n")[2].split(","))):
        line, last = rows.popitem()
        if len(last) >= len(header) and header[-1] not in _REQUIRED:
            rows[line] = [*last[:-1], ""]  # only its last cell can be cut short
    for line, row in rows.items():
        if any(row[len(header) :]):
            raise _bad(path, f"line {line} has {len(row)} cells for {len(header)} columns")
        row += [""] * (len(header) - len(row))
    return header, rows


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
