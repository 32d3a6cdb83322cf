"""A log as rows in order, cut wherever one row does not lead to the next."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from agents.config.environment import names_code
from agents.envs.lookup import resolve
from agents.errors import UsageError, summary
from agents.fitted import cells
from agents.fitted.table import Table, read_table, table_of_frame
from agents.imitation.array_names import stems_of
from agents.imitation.checking import checked
from agents.imitation.minari_dataset import PREFIX, read_minari
from agents.imitation.npz import open_recording
from agents.spaces.actions import FlatActions
from agents.spaces.observations import ObservationLayout
from agents.spaces.task import Task

Signal = str | Callable[[Any], Any]  # a column, a 'module:callable', or a function of the table
_MOST_CHOICES, _MOST_COLUMNS = 64, 200


@dataclass(frozen=True)
class Columns:
    observe: Sequence[str] = ()
    act: Sequence[str] = ()
    reward: Signal | None = None
    cost: Signal | None = None
    time: str | None = None
    episode: str | None = None
    terminated: str | None = None
    discrete: bool = False


@dataclass(frozen=True)
class Log:
    """Arrays `[N, ...]`, in the plant's units. A discrete action is the index of its choice."""

    observed: list[str]
    acted: list[str]
    observation: np.ndarray
    action: np.ndarray
    earned: np.ndarray  # the reward, and the cost if there is one
    next_observation: np.ndarray  # NaN where it is not known
    is_last: np.ndarray  # the next row does not follow from this one
    terminated: np.ndarray
    has_episodes: bool  # whether its pieces are episodes, and not stretches of one long run
    choices: list[Any] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # of the rows that were left out


def read_log(source: Any, columns: Columns) -> Log:
    if not isinstance(source, str | os.PathLike):
        return _of_table(table_of_frame(source), _checked(columns), source)
    if str(source).startswith(PREFIX):
        recording = read_minari(str(source).removeprefix(PREFIX), None, None, None)
        return _of_recording(recording, columns, str(source))
    if not (path := Path(source).expanduser()).is_file():
        raise UsageError(f"{path} is no file. Give a CSV, Parquet or .npz file, or {PREFIX}<id>.")
    if path.suffix.lower() == ".npz":
        with open_recording(path) as arrays:
            return _of_recording(arrays, columns, str(path))
    table = read_table(path, [*_checked(columns).observe, *columns.act])
    return _of_table(table, columns, None)


def _checked(columns: Columns) -> Columns:
    for name in ("observe", "act", "reward"):
        if not getattr(columns, name):
            raise UsageError(f"Name the columns of the table: {name} is missing (--{name}).")
    names = [x.strip().casefold() for x in (*columns.observe, *columns.act)]
    for name in (x for x in columns.act if names.count(x.strip().casefold()) > 1):
        if [*columns.observe, *columns.act].count(name) > 1:
            raise UsageError(
                f"{name!r} is named twice. An action is no part of its own row's readings."
            )
    if columns.discrete and len(columns.act) > 1:
        raise UsageError("--discrete takes one column of choices in --act.")
    if len(names) > _MOST_COLUMNS:
        raise UsageError(f"{len(names)} columns are too many. {_MOST_COLUMNS} is the most.")
    return columns


def _of_table(table: Table, columns: Columns, frame: Any) -> Log:
    for name in filter(None, (*columns.observe, *columns.act, columns.time, columns.episode)):
        table.column(name)
    if not len(table.rows):
        raise UsageError("The table has a header, and no rows.")
    order, follows, is_placed, episode = _order(table, columns)
    table = table.in_order(order)
    given = frame.iloc[order].reset_index(drop=True) if hasattr(frame, "iloc") else table
    observation, choices = np.column_stack([table[x] for x in columns.observe]), list[Any]()
    if columns.discrete:
        action, choices = _choices(table.column(columns.act[0]))
    else:
        action = np.column_stack([table[name] for name in columns.act])
    signals = {"reward": columns.reward} | ({"cost": columns.cost} if columns.cost else {})
    earned = np.column_stack([_signal(name, x, table, given) for name, x in signals.items()])

    is_missing = np.isnan(np.hstack([observation, action, earned]))
    names = [*columns.observe, *columns.act, *signals]
    counts = [f"{n:,} in {x}" for x, n in zip(names, is_missing.sum(axis=0), strict=True) if n]
    remarks = [f"Cells without a number, each of which splits its episode: {', '.join(counts)}."]
    remarks = remarks if counts else []
    if not is_placed.all():
        remarks.append(f"{(~is_placed).sum():,} rows lack a time or an episode, or share a time.")
    ends = np.append(episode[1:] != episode[:-1], True)
    if gaps := np.count_nonzero(~follows & ~ends):
        remarks.append(f"{gaps:,} gaps in time each start a new episode.")
    kept = is_placed & ~is_missing.any(axis=1)
    leads_on = follows & np.roll(is_placed & ~np.isnan(observation).any(axis=1), -1)
    is_last = ~(leads_on & np.roll(kept, -1))
    terminated = table[columns.terminated] > 0 if columns.terminated else np.zeros(len(ends), bool)
    after = np.where((leads_on & ~terminated)[:, None], np.roll(observation, -1, axis=0), np.nan)
    arrays = (
        x[kept] for x in (observation, action, earned, after, is_last | terminated, terminated)
    )
    spelled = ([table.column(x).name.strip() for x in of] for of in (columns.observe, columns.act))
    return Log(*spelled, *arrays, bool(columns.episode), choices, remarks)  # type: ignore[arg-type,call-arg]


def _order(table: Table, columns: Columns) -> tuple[np.ndarray, ...]:
    """The rows' order, and in it: whether the next one follows, whether each has a place, and its
    episode."""
    episode, is_named = np.zeros(len(table.rows), int), np.ones(len(table.rows), bool)
    if columns.episode:
        labels = np.array([str(x).strip() for x in table.column(columns.episode).values])
        episode, is_named = np.unique(labels, return_inverse=True)[1], ~np.isin(labels, ("", "nan"))
    ways = []
    for seconds in cells.readings_of_time(table.column(columns.time)) if columns.time else [None]:
        time = np.arange(len(episode), dtype=float) if seconds is None else seconds
        order = np.lexsort((time, episode))
        steps, is_same = np.diff(time[order]), np.diff(episode[order]) == 0
        forward = steps[is_same & (steps > 0)]
        usual = np.median(forward) if len(forward) else np.nan
        follows = np.append(is_same & (np.abs(steps - usual) <= usual / 2), False)
        is_repeat = np.append(is_same & (steps == 0), False)  # as when clocks go back
        is_placed = (np.isfinite(time) & is_named)[order] & ~is_repeat & ~np.roll(is_repeat, 1)
        ways.append((order, follows, is_placed, episode[order], time))
    for other in ways[1:]:
        if not all(map(np.array_equal, ways[0][:3], other[:3])):
            cell = table.column(str(columns.time)).cell(np.argmax(ways[0][4] != other[4]))
            raise UsageError(f"{cell} may have the day or the month first. Write it as 2025-03-31.")
    return ways[0][:4]


def _choices(column: cells.Column) -> tuple[np.ndarray, list[Any]]:
    """Whole numbers that lie close together keep their places. Other choices are sorted."""
    try:
        values: Any = cells.numbers(column)
        known = np.isfinite(values)
    except UsageError:
        values = np.array([str(x).strip() for x in column.values])
        known = ~np.isin(np.char.lower(values), ("", "nan", "bad", "none", "null"))
    names = np.unique(values[known])
    if values.dtype.kind == "f" and not (names % 1).any():
        names = np.arange(names[0], names[-1] + 1) if np.ptp(names) < 2 * len(names) else names
        names = names.astype(int)
    if len(names) > _MOST_CHOICES:
        raise UsageError(
            f"{column.name!r} has {len(names):,} choices, and {_MOST_CHOICES} is the most. "
            "Leave out --discrete."
        )
    return np.where(known, np.searchsorted(names, values), np.nan)[:, None], names.tolist()


def _signal(role: str, signal: Any, table: Table, given: Any) -> np.ndarray:
    if isinstance(signal, str) and (signal in list(table) or not names_code(signal)):
        return table[signal]
    function = resolve(signal) if isinstance(signal, str) else signal
    try:
        values = np.asarray(function(given), float)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"The function for the {role} failed ({summary(error)}).") from error
    if values.shape != table.rows.shape:
        raise UsageError(
            f"The function for the {role} gave the shape {values.shape}. It must give a number for "
            f"each of the {len(table.rows):,} rows."
        )
    return np.where(np.isfinite(values), values, np.nan)


def _of_recording(recording: Mapping[str, np.ndarray], columns: Columns, name: str) -> Log:
    if columns != Columns(discrete=columns.discrete):
        raise UsageError(f"{name} names its own arrays. Leave out all options but --discrete.")
    stems = [stems_of(x, list(recording)) for x in ("observations", "actions", "rewards")]
    if not all(own and own[0] in recording for own in stems):
        raise UsageError(f"{name} needs one array each of observations, actions and rewards.")
    seen, taken = (recording[own[0]] for own in stems[:2])
    if (size := int(np.prod(seen.shape[1:]))) > _MOST_COLUMNS or seen.ndim > 2:
        raise UsageError(f"{name} needs flat observations, of {_MOST_COLUMNS} numbers at most.")
    boxes = (spaces.Box(-np.inf, np.inf, x.shape[1:] or (1,), np.float64) for x in (seen, taken))
    steps = checked(
        recording, Task(ObservationLayout(next(boxes)), FlatActions(next(boxes), False)), name
    )
    action, choices = steps.action.astype(float), list[Any]()
    if columns.discrete or (taken.dtype.kind in "iu" and action.shape[1] == 1):
        action, choices = _choices(cells.Column("actions", action[:, 0], np.arange(len(action))))
    is_known = (steps.valid & ~steps.terminated)[:, None]
    return Log(
        [f"observation {index}" for index in range(size)],
        [f"action {index}" for index in range(action.shape[1])],
        steps.observation[0],
        action,
        steps.reward[:, None],
        np.where(is_known, steps.next_observation[0], np.nan),
        steps.ended,
        steps.terminated,
        True,
        choices,
    )
