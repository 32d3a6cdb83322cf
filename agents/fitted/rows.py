"""A log as the networks read it: states with their past rows, moves, targets, and episodes."""

from functools import cached_property

import numpy as np

from agents.errors import UsageError
from agents.fitted.log import Log
from agents.maths.ridge import standardized, unexplained

FEWEST_STEPS = 500
_LONGEST_EPISODE, _LONGEST_STRETCH = 1000, 200
_LAGS, _TRIED_ROWS, _HELD_OUT = (0, 1, 2, 4), 8000, 8
_MOST_STARTS = 2000


class Rows:
    def __init__(self, log: Log) -> None:
        self.log, count = log, len(log.is_last)
        self.has_next = ~np.isnan(log.next_observation).any(axis=1)
        _check_enough(log, self.has_next)
        index, is_first = np.arange(count), np.roll(log.is_last, 1)
        self._first = np.maximum.accumulate(np.where(is_first, index, 0))
        self.left = np.flatnonzero(log.is_last)[np.cumsum(is_first) - 1] - index + 1  # in its piece
        self.center, spread = log.observation.mean(axis=0), log.observation.std(axis=0)
        self.spread = np.where(np.ptp(log.observation, axis=0) > 0, spread, 1)
        self.readings = (log.observation - self.center) / self.spread
        change = np.nan_to_num(log.next_observation - log.observation) / self.spread
        self.targets = np.hstack([change, log.earned])
        self.bounds = np.array([log.action.min(axis=0), log.action.max(axis=0)], np.float32)
        if log.choices:
            self.moves = (log.action == np.arange(len(log.choices))).astype(float)
        else:
            self.moves = (log.action - self.bounds.mean(axis=0)) / (np.ptp(self.bounds, axis=0) / 2)

        # The piece that a typical row lies in. A few cells that are missing do not shorten it.
        typical = int(np.quantile(self.left[self._first], 0.9))
        most = _LONGEST_EPISODE if log.has_episodes else _LONGEST_STRETCH
        self.length = max(min(typical, most, count // 16), min(typical, 20))
        # Neighbouring rows are nearly copies, so whole stretches are held out, and resampled.
        self.stretch = np.cumsum((index - self._first) % self.length == 0) - 1
        self.is_held = self.stretch % _HELD_OUT == _HELD_OUT // 2
        self.lags = self._best_lags()
        self.states = self._states(self.lags)

    @cached_property
    def starts(self) -> np.ndarray:
        """The rows at which whole episodes begin, end to end."""
        begins = np.flatnonzero(np.diff(self.stretch, prepend=-1))
        left = self.left[begins]
        begins = begins[(left >= self.length) | self.log.terminated[begins + left - 1]]
        return begins[:: len(begins) // _MOST_STARTS + 1]

    def episodes(self, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows `[T, B]` of these episodes, and whether each is still a part of it."""
        time, left = np.arange(self.length)[:, None], self.left[starts]
        return starts + np.minimum(time, left - 1), time < left

    def _states(self, lags: int, rows: np.ndarray | None = None) -> np.ndarray:
        """A piece starts with copies of its first reading, and with no earlier action."""
        rows = np.arange(len(self._first)) if rows is None else rows
        first = self._first[rows]
        readings = [self.readings[np.maximum(rows - lag, first)] for lag in range(lags + 1)]
        moves = [
            self.moves[rows - lag] * (rows - lag >= first)[:, None] for lag in range(1, lags + 1)
        ]
        return np.hstack([*readings, *moves], dtype=np.float32)

    def _best_lags(self) -> int:
        """The fewest that predict each column nearly as well as any."""
        rows = np.flatnonzero(self.has_next)
        rows = rows[np.arange(len(rows)) // 50 % (len(rows) // _TRIED_ROWS + 1) == 0]
        now = np.hstack([self.readings[rows], self.moves[rows]])
        targets, size = standardized(self.targets[rows]), self.readings.shape[1]
        errors = [unexplained(now, targets, 512)]
        for lags in _LAGS[1:]:
            past = self._states(lags, rows)[:, size:]
            past[:, : size * lags] -= np.tile(self.readings[rows], lags)
            errors.append(unexplained(now, targets, 256, past))
        best = np.min(errors, axis=0)
        return next(
            (n for n, x in zip(_LAGS, errors, strict=True) if (x <= 1.3 * best + 0.03).all()),
            _LAGS[-1],
        )


def _check_enough(log: Log, has_next: np.ndarray) -> None:
    if (steps := int((has_next | log.terminated).sum())) < FEWEST_STEPS:
        problem = f"The log has too few rows: {steps} lead to a next one, and {FEWEST_STEPS} must."
        raise UsageError(" ".join([problem, *log.remarks]))
    for name, values in zip(log.acted, log.action.T.astype(np.float32), strict=True):
        if not np.ptp(values):
            raise UsageError(
                f"The action {name!r} never varies, so the log cannot show what it does. Leave it "
                "out of --act, or log the plant while it moves."
            )
    if not np.ptp(log.earned[:, 0]) and not log.terminated.any():
        raise UsageError("The reward never varies, so no policy is better than another.")
