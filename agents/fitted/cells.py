"""Numbers and times as people write them. What could mean two things is refused, with its cell."""

import math
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from agents.errors import UsageError

_NUMBER = re.compile(r"[+-]?(?=[.,]?\d)[\d.,]*(?:[eE][+-]?\d+)?")
_GROUPED = {x: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:\{x}\d{{3}})+") for x in ".,"}
_TIDIED = str.maketrans({"−": "-", " ": "", "\xa0": "", "\u202f": "", "\t": "", "'": "", "’": ""})
_TRUTHS = {"true": "1", "false": "0"}
_DATES = ["%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%d %b %Y"]
_DATES += ["%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"]
_DATES += [x.replace("%Y", "%y") for x in _DATES] + ["%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d"]
_CLOCKS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"]
_FORMATS = [
    *_DATES,
    *_CLOCKS,
    *(f"{a}{gap}{b}" for a in _DATES for gap in (" ", ", ", "T") for b in _CLOCKS),
]
_SAMPLED = 12


class Column(NamedTuple):
    name: str
    values: np.ndarray
    rows: np.ndarray  # the number of each, for messages

    def cell(self, index: Any) -> str:
        return (
            f"Row {self.rows[index]} of the column {self.name!r}, {str(self.values[index])!r:.60},"
        )


def numbers(column: Column, others: Iterable[np.ndarray] = ()) -> np.ndarray:
    """NaN where a cell is empty or a word. The `others` can show which mark is the decimal one."""
    if column.values.dtype.kind in "fiub":
        return np.where(np.isfinite(column.values), column.values, np.nan).astype(float)
    texts = _tidy(column.values)
    point = _decimal_mark(column, texts, others)
    grouping = ",."[point == ","]

    def number(index: int, text: str) -> float:
        if not _NUMBER.fullmatch(text):
            return math.nan
        whole, _, fraction = text.partition(point)
        is_sound = grouping not in whole or _GROUPED[grouping].fullmatch(whole)
        if not is_sound or grouping in fraction or point in fraction:
            raise UsageError(f"{column.cell(index)} is not written as the others are. Correct it.")
        return float(text.replace(grouping, "").replace(point, "."))

    found = np.array(list(map(number, range(len(texts)), texts)))
    found[np.isinf(found)] = np.nan
    _check_mostly_read(column, found, "a number")
    return found


def readings_of_time(column: Column) -> list[np.ndarray]:
    """The seconds of each cell, for each way in which the column can be read."""
    values = column.values
    if values.dtype.kind in "mM":
        return [(values - np.nanmin(values)) / np.timedelta64(1, "s")]
    texts = [" ".join(str(x).split()) for x in values]
    sample = [x for x in texts[:: len(texts) // _SAMPLED + 1] if any(map(str.isdigit, x))]
    readers = [
        datetime.fromisoformat,
        *(lambda x, of=of: datetime.strptime(x, of) for of in _FORMATS),
    ]
    if 2 * sum(bool(re.fullmatch(r"[\d.,]*\.?", x)) and x.count(".") < 2 for x in sample) >= len(
        sample
    ):
        return [numbers(column)]
    fitting = [
        x for x in readers if sample and _seconds(x, sample[len(sample) // 2]) is not math.nan
    ]
    found = [np.array([_seconds(read, text) for text in texts]) for read in fitting]
    found = found or [np.full(len(texts), np.nan)]
    known = [np.isfinite(x).sum() for x in found]
    _check_mostly_read(column, found[int(np.argmax(known))], "a time such as 2025-03-31 14:05:00")
    return [x for x, count in zip(found, known, strict=True) if count == max(known)]


def _seconds(read: Callable[[str], datetime], text: str) -> float:
    try:
        moment = read(text)
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _tidy(values: np.ndarray) -> list[str]:
    texts = (str(x).translate(_TIDIED) for x in values.tolist())
    return [_TRUTHS.get(text.lower(), text) for text in texts]


def _decimal_mark(column: Column, texts: list[str], others: Iterable[np.ndarray]) -> str:
    if shown := next(filter(None, map(_mark_shown, texts)), None):
        return shown
    marked = (
        i for i, x in enumerate(texts) if any(mark.fullmatch(x) for mark in _GROUPED.values())
    )
    if (index := next(marked, None)) is None:
        return "."
    beside = {_mark_shown(text) for values in others for text in _tidy(values)} - {None}
    if "." in texts[index] and "," not in beside:
        return "."
    if len(beside) == 1:
        return beside.pop()  # type: ignore[return-value]
    raise UsageError(
        f"{column.cell(index)} may have decimals or thousands. Save numbers with a decimal point, "
        "and without a mark for thousands."
    )


def _mark_shown(text: str) -> str | None:
    """The decimal mark, if this cell leaves no doubt of it."""
    marks = [x for x in text if x in ".,"]
    if not marks or not _NUMBER.fullmatch(text):
        return None
    if marks.count(marks[-1]) > 1:
        return ",."[marks[-1] == ","] if _GROUPED[marks[-1]].fullmatch(text) else None
    return None if _GROUPED[marks[-1]].fullmatch(text) else marks[-1]


def _check_mostly_read(column: Column, found: np.ndarray, what: str) -> None:
    """A word is a sensor's fault. Digits that cannot be read are in a form unknown to us."""
    unread = np.flatnonzero(np.isnan(found))
    has_digits = [i for i in unread if re.match(r"\W*\d", str(column.values[i]))]
    if len(unread) > len(found) / 2 or len(has_digits) > len(found) / 100:
        raise UsageError(
            f"{column.cell([*has_digits, *unread][0])} is not {what}, nor are many others."
        )
