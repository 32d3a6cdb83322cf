"""Minibatches from replay, with returns over several steps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from agents.replay.hindsight import Hindsight
from agents.replay.store import Replay, Sample


@dataclass(frozen=True)
class Sampler:
    """Follows each drawn row for up to `n_step` steps, under its own goal or a new one."""

    replay: Replay
    n_step: int = 1
    gamma: float = 1.0
    hindsight: Hindsight | None = None
    scale_rewards: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, int], correction: float = 1.0
    ) -> tuple[np.ndarray, Sample]:
        """Rows `[updates, B]`, and transitions with raw observations and scaled rewards."""
        replay, hindsight = self.replay, self.hindsight
        drawn, weight = replay.draw(rng, shape, correction)
        rows = drawn.ravel()
        chosen, goals = hindsight.draw(replay, rng, rows) if hindsight else (rows[:0], rows[:0])

        def outcome(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            reward, terminated = replay.take("reward", at), replay.take("terminated", at)
            if hindsight:
                reward[chosen], terminated[chosen] = hindsight.outcome(replay, at[chosen], goals)
            scale = self.scale_rewards
            return scale(reward, terminated) if scale else reward, terminated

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
