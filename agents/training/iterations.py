"""The two halves of an iteration, as the training loop asks for them."""

from collections.abc import Callable

from agents.collect.rollouts import Rollouts
from agents.learner import Figures, Learner

# (step before, step after) ↦ whether something reads the agent itself at the end of that iteration
ReadsAgent = Callable[[int, int], bool]


class Iterations:
    """One at a time, with the statistics on the host."""

    is_ahead = False  # whether the weights have gone past the iterations that were handed out

    def __init__(self, learner: Learner, rollouts: Rollouts) -> None:
        self._learner, self._rollouts = learner, rollouts

    def collect(self) -> None:
        learner, step = self._learner, self._learner.step
        self._settings = settings = learner.config.settings_at(step)
        if step == 0:
            self._rollouts.prime(learner.exploration(settings), settings)
        self._latest = self._rollouts.collect(step, learner.exploration(settings), settings)

    def update(self) -> Figures:
        return self._learner.update(self._latest, self._settings)

    def merge(self) -> None:
        """Take the rollout into the statistics."""
        self._learner.merge_observations(self._latest)
        self._rollouts.merge_returns()

    def close(self) -> None:
        pass
