"""Raw returns, lengths and costs of episodes that span rollouts."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from agents.collect.transitions import Transitions
from agents.config.limits import Names
from agents.spaces.statistics import episode_sums
from agents.system.storage import State, in_order, numbered

RECENT_EPISODES = 100
MAX_TRACED_COLUMNS = 32
_MAX_TRACED_STEPS, _MAX_TRACED_TRANSITIONS = 10_000, 200_000


class Totals(NamedTuple):
    """One value for each of some episodes. A cost that was not reported is NaN."""

    returns: np.ndarray
    lengths: np.ndarray
    costs: np.ndarray  # [E], or [E, C] if they have names

    def means(self, cost_names: Names = ()) -> tuple[Any, ...]:
        """The mean return, length and cost, each None if there is nothing to average."""
        named = dict(zip(cost_names, map(_mean, self.costs.T), strict=False))
        return _mean(self.returns), _mean(self.lengths), named or _mean(self.costs)


class Trace(NamedTuple):
    """Steps in order, with at most `MAX_TRACED_COLUMNS` features."""

    features: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray


class Episodes:
    """Follows every environment's episode."""

    def __init__(self, num_envs: int, has_features: bool = True, cost_names: Names = ()) -> None:
        self.count, self.cost_names, width = 0, cost_names, 2 + max(len(cost_names), 1)
        self._open, self._recent = np.zeros((num_envs, width)), np.zeros((0, width))
        self.finished = self.recent  # those that ended in the latest rollout
        self._columns = MAX_TRACED_COLUMNS * has_features
        self._traces: deque[Trace] = deque()
        self._held = self._reach = 0  # the steps in `_traces`, and how many of the last ones matter
        self._latest: tuple[int, ...] = (0, 0, 0)  # its environment, the steps since, its length

    @property
    def recent(self) -> Totals:
        """The last `RECENT_EPISODES` episodes that ended."""
        return self._totals(self._recent)

    @property
    def unfinished(self) -> Totals:
        """What each environment's episode in progress has so far."""
        return self._totals(self._open)

    def add(self, transitions: Transitions) -> None:
        """Rows that are not valid have no reward or cost."""
        reward, ended = transitions.reward, transitions.ended
        values = np.dstack([reward, transitions.is_step, transitions.cost])
        # A NaN would leak through the ends of episodes, so missing costs are counted apart.
        values, carried = _counting_missing(values), _counting_missing(self._open)
        sums, carried = episode_sums(values, ended, carried)
        finished, self._open = (_with_missing(rows) for rows in (sums[ended], carried))
        self.finished = self._totals(finished)
        self.count += len(finished)
        self._recent = np.concatenate([self._recent, finished])[-RECENT_EPISODES:]
        self._trace(transitions)

    def drop(self, environments: list[int]) -> None:
        """Forget episodes in progress."""
        self._open[environments] = 0

    def latest(self) -> Trace | None:
        """The latest episode that ended, or its last steps if it was very long."""
        index, since, length = self._latest
        end = self._reach - since
        if not length or end <= 0:
            return None
        return Trace(*(x[max(end - length, 0) : end, index] for x in self._joined()))

    def state(self) -> State:
        state = {"count": self.count, "open": self._open, "recent": self._recent}
        return state | {"latest": np.array(self._latest), "trace": numbered(self._joined())}

    def restore(self, state: State) -> None:
        self.count, self._open, self._recent = int(state["count"]), state["open"], state["recent"]
        self._latest = tuple(state["latest"].tolist())
        fields = in_order(state.get("trace", {}))  # none before the first rollout
        self._traces = deque([Trace(*fields)] if fields else [])
        self._reach = self._held = sum(len(trace.rewards) for trace in self._traces)

    def _totals(self, rows: np.ndarray) -> Totals:
        return Totals(rows[:, 0], rows[:, 1], rows[:, 2:] if self.cost_names else rows[:, 2])

    def _joined(self) -> list[np.ndarray]:
        """The fields of the last steps that matter, `[reach, N, ...]`."""
        fields = zip(*self._traces, strict=True)
        return [np.concatenate(chunks)[self._held - self._reach :] for chunks in fields]

    def _trace(self, transitions: Transitions) -> None:
        steps, count = transitions.reward.shape
        features = transitions.observation[0].reshape(steps, count, -1)[..., : self._columns]
        self._traces.append(Trace(features.copy(), transitions.action, transitions.reward))
        index, since, length = self._latest
        since += steps
        if len(self.finished.lengths):
            time, index = divmod(int(np.flatnonzero(transitions.ended)[-1]), count)
            since, length = steps - 1 - time, int(self.finished.lengths[-1])
        self._latest = (index, since, length)
        # Keep the latest episode and those in progress, and no more than the caps allow.
        needed = max(since + length, int(self._open[:, 1].max()))
        cap = max(min(_MAX_TRACED_STEPS, _MAX_TRACED_TRANSITIONS // count), steps)
        self._reach, self._held = min(needed, cap, self._reach + steps), self._held + steps
        while self._held - len(self._traces[0].rewards) >= self._reach:
            self._held -= len(self._traces.popleft().rewards)


def _with_missing(rows: np.ndarray) -> np.ndarray:
    rows[rows[:, -1] > 0, 2:] = np.nan
    return rows[:, :-1]


def _counting_missing(rows: np.ndarray) -> np.ndarray:
    missing = np.isnan(rows)
    return np.concatenate([np.where(missing, 0, rows), missing[..., 2:3]], axis=-1)


def _mean(values: np.ndarray) -> float | None:
    mean = float(values.sum()) / len(values) if len(values) else np.nan
    return mean if mean == mean else None
