"""Checked demonstrations, in the terms of an agent's networks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from agents.collect.transitions import Transitions
from agents.spaces.observations import Parts
from agents.spaces.statistics import episode_sums


class Demonstrations(NamedTuple):
    """Episodes end to end, one row a step."""

    observation: Parts
    action: np.ndarray  # as it was taken
    label: np.ndarray  # the action to learn
    reward: np.ndarray  # NaN if it is not known
    terminated: np.ndarray
    ended: np.ndarray
    mask: Any  # `()` without masks
    leads_on: np.ndarray  # whether the step's outcome is known, so that replay can hold it
    last: Parts  # one row an episode: where its last step led

    def joined(self, other: "Demonstrations") -> "Demonstrations":
        def join(one: Any, two: Any) -> Any:
            return (
                tuple(map(join, one, two)) if isinstance(one, tuple) else np.concatenate([one, two])
            )

        return Demonstrations(*join(self, other))

    @property
    def returns(self) -> np.ndarray:
        """Each episode's."""
        return np.add.reduceat(self.reward, [rows.start for rows in self.episodes()])

    def episodes(self) -> list[slice]:
        stops = (np.flatnonzero(self.ended) + 1).tolist()
        return list(map(slice, [0, *stops], stops))

    def values(self, reward: np.ndarray, gamma: float) -> np.ndarray:
        """The discounted return from each step. An episode that was cut goes on as it ended."""
        values, horizon = np.empty(len(reward)), 1 / (1 - gamma) if gamma < 1 else 0
        for rows in self.episodes():
            backwards = reward[rows][::-1, None]
            is_cut = horizon and not self.terminated[rows.stop - 1]
            tail = backwards[: round(horizon)].mean(axis=0) * horizon if is_cut else np.zeros(1)
            never = np.zeros(backwards.shape, bool)
            values[rows] = episode_sums(backwards, never, tail, gamma)[0][::-1, 0]
        return values

    def transitions(self) -> Iterator[Transitions]:
        """Each episode that has rewards, as a rollout `[T, 1]`."""
        for episode, rows in enumerate(self.episodes()):
            count = int(self.leads_on[rows].sum()) * np.isfinite(self.reward[rows]).all()
            if not count:
                continue
            kept = (slice(rows.start, rows.start + count), None)
            pairs = zip(self.observation, self.last, strict=True)
            after = [np.concatenate([x[rows][1:], last[episode, None]]) for x, last in pairs]
            has_masks = not isinstance(self.mask, tuple)
            yield Transitions(
                tuple(part[kept] for part in self.observation),
                self.action[kept],
                self.reward[kept],
                np.full((count, 1), np.nan),
                tuple(part[:count, None] for part in after),
                self.terminated[kept],
                np.arange(count)[:, None] == count - 1,
                next_mask=np.roll(self.mask[rows], -1, 0)[:count, None] if has_masks else (),
            )
