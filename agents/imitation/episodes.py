"""Demonstrations are `Transitions` with one row a step, and their episodes end to end.

A reward that is not known is NaN, a step whose outcome is not known is not `valid`, and
`extras["label"]` is the action to learn.
"""

import numpy as np

from agents.collect.transitions import Transitions, combined
from agents.spaces.statistics import episode_sums


def episode_rows(shown: Transitions) -> list[slice]:
    stops = (np.flatnonzero(shown.ended) + 1).tolist()
    return list(map(slice, [0, *stops], stops))


def discounted_returns(shown: Transitions, reward: np.ndarray, gamma: float) -> np.ndarray:
    """From each step. An episode that was cut goes on as it ended."""
    values, horizon = np.empty(len(reward)), 1 / (1 - gamma) if gamma < 1 else 0
    for rows in episode_rows(shown):
        backwards = reward[rows][::-1, None]
        is_cut = horizon and not shown.terminated[rows.stop - 1]
        tail = backwards[: round(horizon)].mean(axis=0) * horizon if is_cut else np.zeros(1)
        never = np.zeros(backwards.shape, bool)
        values[rows] = episode_sums(backwards, never, tail, gamma)[0][::-1, 0]
    return values


def for_replay(shown: Transitions) -> Transitions:
    """The steps whose reward and outcome are known, as a rollout `[T, 1]`."""
    known = shown.valid & np.isfinite(shown.reward)
    cut = shown._replace(truncated=shown.truncated | ~np.roll(known, -1), valid=())
    if not isinstance(shown.mask, tuple):
        cut = cut._replace(next_mask=np.roll(shown.mask, -1, 0))
    return combined(lambda arrays: arrays[0][known, None], [cut])
