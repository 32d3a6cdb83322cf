"""Minibatches from replay: n-step returns, and goals in hindsight (arXiv 1707.01495)."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from agents.collect.transitions import Transitions
from agents.envs.goals import Goals
from agents.replay.store import Replay, Sample
from agents.spaces.observations import Parts

log = logging.getLogger("agents")

RELABELLED_SHARE = 0.8


class Hindsight:
    """Gives rows a goal that their own episode achieved, at their step or later."""

    def __init__(self, goals: Goals, transform: Callable[[float], float] | None = None) -> None:
        self.goals, self._transform, self._has_warned = goals, transform, False

    def draw(
        self, replay: Replay, rng: np.random.Generator, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which of the rows `[R]` get a new goal, and those goals."""
        chosen = (rng.random(len(rows)) < RELABELLED_SHARE).nonzero()[0]
        ahead = rng.random(len(chosen)) * (replay.steps_left(rows[chosen]) + 1)
        later = replay.later(rows[chosen], ahead.astype(np.int64))
        return chosen, replay.next_readings(later, self.goals.achieved)

    def outcome(
        self, replay: Replay, rows: np.ndarray, desired: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What `Replay.outcome` would be under these goals."""
        goals, terminated = self.goals, replay.outcome(rows)[1]
        achieved = replay.next_readings(rows, goals.achieved)
        if goals.ends_episodes:
            # An end that the old goal does not explain, such as a fall, comes under any goal.
            ends = terminated.nonzero()[0]
            old = replay.next_readings(rows[ends], goals.desired)
            terminated[ends] = ~goals.terminated(achieved[ends], old)
            terminated |= goals.terminated(achieved, desired)
        return self._reward(achieved, desired), terminated

    def as_replayed(self, transitions: Transitions) -> Parts:
        """Observations with such goals as learning sees. A real goal may never vary at all."""
        (readings, *images), count = transitions.observation, transitions.reward.size
        rows, chosen = readings.reshape(count, -1).copy(), np.arange(count) % 5 > 0
        achieved = transitions.next_observation[0].reshape(count, -1)[chosen, self.goals.achieved]
        self.goals.set_desired(rows, chosen, achieved)
        return rows.reshape(readings.shape), *images

    def check(self, transitions: Transitions) -> None:
        """Say once if real rows and relabelled ones are paid by different rules."""
        if self._has_warned:
            return
        readings = transitions.next_observation[0].reshape(transitions.reward.size, -1)
        paid = transitions.reward.ravel()
        computed = self._reward(readings[:, self.goals.achieved], readings[:, self.goals.desired])
        for row in (~np.isclose(paid, computed, 1e-3, 1e-4)).nonzero()[0][:1]:
            self._has_warned = True
            log.warning(
                f"A step paid {paid[row]:.4g}, where compute_reward gives {computed[row]:.4g} for "
                "its goals, so hindsight learns from two different rewards. A wrapper that changes "
                "the reward needs a compute_reward of its own, and a rule that changes needs "
                "env_schedules."
            )

    def _reward(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        reward = self.goals.reward(achieved, desired)
        if self._transform is None:
            return reward
        values, index = np.unique(reward, return_inverse=True)
        return np.array([self._transform(float(x)) for x in values], np.float32)[index]


@dataclass(frozen=True)
class Sampler:
    """Follows each drawn row for up to `n_step` steps, under its own goal or a new one."""

    replay: Replay
    n_step: int = 1
    gamma: float = 1.0
    hindsight: Hindsight | None = None
    scale_rewards: Callable[[np.ndarray], np.ndarray] = field(default=np.asarray)

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, int], correction: float = 1.0
    ) -> tuple[np.ndarray, Sample]:
        """Rows `[updates, B]`, and transitions with raw observations and scaled rewards."""
        replay, hindsight = self.replay, self.hindsight
        drawn, weight = replay.draw(rng, shape, correction)
        rows = drawn.ravel()
        chosen, goals = hindsight.draw(replay, rng, rows) if hindsight else (rows[:0], rows[:0])

        def outcome(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            reward, terminated = replay.outcome(at)
            if hindsight:
                reward[chosen], terminated[chosen] = hindsight.outcome(replay, at[chosen], goals)
            return self.scale_rewards(reward), terminated

        # Σ γ^k r_k, up to the episode's end or the buffer's newest row.
        (total, terminated), lasts, steps = outcome(rows), rows, np.ones(len(rows), np.int64)
        left = replay.steps_left(rows) if self.n_step > 1 else 0
        for k in range(1, min(self.n_step, np.max(left) + 1)):
            goes_on = (k <= left) & ~terminated
            lasts = replay.later(lasts, goes_on)
            reward, terminated = outcome(lasts)
            total, steps = total + self.gamma**k * reward * goes_on, steps + goes_on

        sample = replay.read(drawn, lasts.reshape(shape), weight)
        for parts in (sample.observation, sample.next_observation) if hindsight else ():
            hindsight.goals.set_desired(parts[0].reshape(len(rows), -1), chosen, goals)  # type: ignore[union-attr]
        return drawn, sample._replace(
            reward=total.astype(np.float32).reshape(shape),
            terminated=terminated.reshape(shape),
            discount=np.float32(self.gamma**steps).reshape(shape) if self.n_step > 1 else (),
        )
