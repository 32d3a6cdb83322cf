"""A table from a file or a DataFrame, whose columns are found by name and read when asked for."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agents.errors import UsageError, missing_extra, suggestion
from agents.fitted import cells
from agents.system.memory import check_fits

_TITLE_ROWS = 50
_BYTES_A_CELL = 150  # as Python's text, as a number, and in the fit


class Table(Mapping[str, np.ndarray]):
    """`table[name]` gives numbers, with NaN where a cell has none. Letter case does not count."""

    def __init__(self, names: Sequence[str], columns: Sequence[np.ndarray], rows: Any) -> None:
        self._names, self._columns, self.rows = list(names), columns, rows

    def __getitem__(self, name: str) -> np.ndarray:
        others = (x[:200] for x in self._columns)
        return cells.numbers(self.column(name), others)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def column(self, name: str) -> cells.Column:
        exact = [i for i, x in enumerate(self._names) if x.strip() == name.strip()]
        found = exact or [i for i, x in enumerate(self._names) if _plain(x) == _plain(name)]
        if len(found) > 1:
            raise UsageError(f"The table has {len(found)} columns named {name!r}. Rename one.")
        if not found:
            by_plain = {_plain(x): x for x in self._names if x}
            hint = suggestion(name, self._names) or suggestion(_plain(name), by_plain)
            present = ", ".join(by_plain.values())
            raise UsageError(f"The table has no column {name!r}.{hint} It has: {present:.500}")
        return cells.Column(self._names[found[0]], self._columns[found[0]], self.rows)

    def in_order(self, order: np.ndarray) -> "Table":
        return Table(self._names, [x[order] for x in self._columns], self.rows[order])


def table_of_frame(frame: Any) -> Table:
    """Of a DataFrame, or of any mapping from names to columns."""
    columns = [np.asarray(frame[name]) for name in frame]
    if len({x.shape for x in columns}) != 1 or columns[0].ndim != 1:
        raise UsageError("The table needs columns of one length, each with a name of its own.")
    return Table(list(map(str, frame)), columns, np.arange(len(columns[0])))


def read_table(path: Path, wanted: Sequence[str]) -> Table:
    """CSV or Parquet. The header of a CSV is the first row with the most of the `wanted` names."""
    try:
        import duckdb
    except ImportError:
        raise missing_extra("tables", f"Reading {path.name}") from None
    is_parquet, name = path.suffix.lower() in (".parquet", ".pq"), glob.escape(str(path.absolute()))
    check_fits(4 * path.stat().st_size, path, "Fit a part of it.")
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            if is_parquet:
                table = connection.read_parquet(name, hive_partitioning=False)
            else:
                options: dict[str, Any] = {"header": False, "all_varchar": True, "sample_size": -1}
                options |= {"null_padding": True, "strict_mode": False, "hive_partitioning": False}
                table = connection.read_csv(name, **options)
            check_fits(_BYTES_A_CELL * np.prod(table.shape, dtype=float), path, "Fit a part of it.")
            names = table.columns
            found = table.project("trim(coalesce(columns(*)::varchar, ''))").fetchnumpy().values()
    except duckdb.Error as error:
        raise UsageError(
            f"{path} cannot be read as a table ({str(error).splitlines()[0]}). Save it as CSV in "
            "UTF-8, with as many cells in each row, or as Parquet."
        ) from None
    columns, top = list(map(np.asarray, found)), 0
    if not is_parquet:
        heads = list(zip(*(x[:_TITLE_ROWS] for x in columns), strict=True)) or [()]
        hits = [len({*map(_plain, row)} & {*map(_plain, wanted)}) for row in heads]
        top = hits.index(max(hits)) + 1
        names = list(heads[top - 1])
    # A row that is wholly empty is a spreadsheet's spacing, and no reading that is missing.
    rows = np.flatnonzero(np.any([x[top:] != "" for x in columns], axis=0))
    # Cells past the header's have slipped there, and so have those before them.
    last = max((index for index, name in enumerate(names) if name), default=len(names))
    for cell in (x[top:][rows] for x in columns[last + 1 :]):
        for row in rows[cell != ""][:1]:
            raise UsageError(
                f"Row {row + 1} of {path} has more cells than the header. Put quotes around a "
                "number with a comma, or name that column."
            )
    return Table(names, [x[top:][rows] for x in columns], rows + 1)


def _plain(name: str) -> str:
    return " ".join(name.split()).casefold()
