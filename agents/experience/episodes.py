"""Raw returns, lengths and costs of episodes that span rollouts."""

from collections import deque
from typing import NamedTuple

import numpy as np

from agents.envs.running import episode_sums
from agents.experience.transitions import Transitions
from agents.storage import State

RECENT_EPISODES = 100
MAX_TRACED_COLUMNS = 32
_MAX_TRACED_STEPS, _MAX_TRACED_TRANSITIONS = 10_000, 200_000


class Totals(NamedTuple):
    """One value for each of some episodes. A cost that was not reported is NaN."""

    returns: np.ndarray
    lengths: np.ndarray
    costs: np.ndarray

    def means(self) -> tuple[float | None, ...]:
        """The mean return, length and cost, each None if there is nothing to average."""
        means = [float(values.sum()) / len(values) if len(values) else np.nan for values in self]
        return tuple(mean if mean == mean else None for mean in means)


class Trace(NamedTuple):
    """Steps in order, with at most `MAX_TRACED_COLUMNS` readings."""

    readings: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray


class Episodes:
    """Follows every environment's episode."""

    def __init__(self, num_envs: int, has_readings: bool = True) -> None:
        self.count = 0
        self._open, self._recent = np.zeros((num_envs, 3)), np.zeros((0, 3))
        self.finished = Totals(*self._recent.T)  # those that ended in the latest rollout
        self._columns = MAX_TRACED_COLUMNS * has_readings
        self._traces: deque[Trace] = deque()
        self._latest: tuple[int, int, int] | None = None  # environment, steps since, length

    @property
    def recent(self) -> Totals:
        """The last `RECENT_EPISODES` episodes that ended."""
        return Totals(*self._recent.T)

    @property
    def unfinished(self) -> Totals:
        """What each environment's episode in progress has so far."""
        return Totals(*self._open.T)

    def add(self, transitions: Transitions) -> None:
        reward, ended = transitions.reward, transitions.ended
        values = np.stack([reward, np.ones_like(reward), transitions.cost], axis=-1)
        # A NaN would leak through the ends of episodes, so missing costs are counted apart.
        missing = np.isnan(values[..., 2:])
        carried = np.concatenate([self._open, np.isnan(self._open[:, 2:])], axis=1)
        values, carried = np.concatenate([values, missing], axis=-1), np.nan_to_num(carried)
        values[..., 2:3][missing] = 0
        sums, carried = episode_sums(values, ended, carried)
        finished, self._open = (_with_missing(rows) for rows in (sums[ended], carried))
        self.finished = Totals(*finished.T)
        self.count += len(finished)
        self._recent = np.concatenate([self._recent, finished])[-RECENT_EPISODES:]
        self._trace(transitions)

    def drop(self, environments: list[int]) -> None:
        """Forget episodes in progress."""
        self._open[environments] = 0

    def latest(self) -> Trace | None:
        """The latest episode that ended, or its last steps if it was very long."""
        if self._latest is None:
            return None
        index, since, length = self._latest
        columns = zip(*self._traces, strict=True)
        joined = [np.concatenate([chunk[:, index] for chunk in chunks]) for chunks in columns]
        end = len(joined[0]) - since
        return Trace(*(x[max(end - length, 0) : end] for x in joined)) if end > 0 else None

    def state(self) -> State:
        return {"count": self.count, "open": self._open, "recent": self._recent}

    def restore(self, state: State) -> None:
        self.count, self._open, self._recent = int(state["count"]), state["open"], state["recent"]

    def _trace(self, transitions: Transitions) -> None:
        steps, count = transitions.reward.shape
        readings = transitions.observation[0].reshape(steps, count, -1)[..., : self._columns]
        self._traces.append(Trace(readings.copy(), transitions.action, transitions.reward))
        if (len(self._traces) - 2) * steps > min(
            _MAX_TRACED_STEPS, _MAX_TRACED_TRANSITIONS // count
        ):
            self._traces.popleft()
        if len(self.finished.lengths):
            time, index = divmod(int(np.flatnonzero(transitions.ended)[-1]), count)
            self._latest = (index, steps - 1 - time, int(self.finished.lengths[-1]))
        elif self._latest:
            self._latest = (self._latest[0], self._latest[1] + steps, self._latest[2])


def _with_missing(rows: np.ndarray) -> np.ndarray:
    rows[rows[:, 3] > 0, 2] = np.nan
    return rows[:, :3]
