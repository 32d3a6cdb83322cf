"""Goals in hindsight (arXiv 1707.01495)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from agents.collect.transitions import Transitions
from agents.envs.goals import Goals
from agents.errors import RunError
from agents.replay.store import Replay
from agents.spaces.observations import Parts
from agents.system.storage import State

RELABELLED_SHARE = 0.8
_TELLING_ENDS = 3  # that were paid more than any step that went on


class Hindsight:
    """Gives rows a goal that their own episode achieved, at their step or later."""

    def __init__(self, goals: Goals, transform: Callable[[float], float] | None = None) -> None:
        self.goals, self._transform = goals, transform
        self._best_going_on, self._best_ends = -np.inf, np.zeros(0)

    def draw(
        self, replay: Replay, rng: np.random.Generator, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which of the rows `[R]` get a new goal, and those goals."""
        chosen = (rng.random(len(rows)) < RELABELLED_SHARE).nonzero()[0]
        ahead = rng.random(len(chosen)) * (replay.steps_left(rows[chosen]) + 1)
        later = replay.later(rows[chosen], ahead.astype(np.int64))
        return chosen, replay.columns["next_observation"][later, self.goals.achieved]

    def outcome(
        self, replay: Replay, rows: np.ndarray, desired: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows' rewards under these goals, and whether they would have terminated."""
        goals, after = self.goals, replay.columns["next_observation"]
        terminated = replay.take("terminated", rows)
        achieved = after[rows, goals.achieved]
        info = replay.take("info", rows) if goals.info_names else np.zeros((len(rows), 0))
        if goals.ends_episodes:
            # An end that the old goal does not explain, such as a fall, comes under any goal.
            ends = terminated.nonzero()[0]
            old = after[rows[ends], goals.desired]
            terminated[ends] = ~goals.terminated(achieved[ends], old, info[ends])
            terminated |= goals.terminated(achieved, desired, info)
        return self._learned(goals.reward(achieved, desired, info)), terminated

    def as_replayed(self, transitions: Transitions) -> Parts:
        """Observations with such goals as learning sees. A real goal may never vary at all."""
        (features, *images), count = transitions.observation, transitions.reward.size
        rows, chosen = features.reshape(count, -1).copy(), np.arange(count) % 5 > 0
        achieved = transitions.next_observation[0].reshape(count, -1)[chosen, self.goals.achieved]
        self.goals.set_desired(rows, chosen, achieved)
        return rows.reshape(features.shape), *images

    def check(self, transitions: Transitions, is_paid_as_now: bool, is_thorough: bool) -> None:
        """Stop before an update, if real steps show that new goals would make another task."""
        goals, real = self.goals, transitions.is_step
        after, paid = transitions.next_observation[0][real], transitions.reward[real]
        info = transitions.extras["info"][real] if goals.info_names else np.zeros((len(paid), 0))
        achieved, desired = after[:, goals.achieved], after[:, goals.desired]
        goals.check_batches(achieved, desired, info, len(paid) if is_thorough else 4)
        computed = goals.reward(achieved, desired, info)
        if is_paid_as_now:
            self._check_paid(paid, self._learned(computed), achieved, desired, info)
        if goals.ends_episodes:
            return
        ends = transitions.terminated[real] & ~transitions.truncated[real]
        self._best_going_on = computed[~ends].max(initial=self._best_going_on)
        best = np.append(self._best_ends, computed[ends])
        self._best_ends = best[best > self._best_going_on]
        if len(self._best_ends) >= _TELLING_ENDS:
            raise RunError(
                "Reaching the goal ends an episode here, and hindsight must know that of other "
                "goals too. Give the environment compute_terminated(achieved_goal, desired_goal, "
                "info)."
            )

    def state(self) -> State:
        return {"singly": np.array(sorted(self.goals.asked_singly), str)}

    def restore(self, state: State) -> None:
        self.goals.asked_singly |= set(state.get("singly", ()))

    def _check_paid(self, paid: np.ndarray, computed: np.ndarray, *arguments: Any) -> None:
        wrong = ~np.isclose(paid, computed, 1e-3, 1e-4 * np.abs(paid).max(initial=0))
        if not wrong.any():
            return
        # Goals are stored as float32, which can move one across a threshold.
        (achieved, desired, info), step = (x[wrong] for x in arguments), 1e-6
        step = step * np.maximum(np.abs(achieved), np.abs(desired)) * np.sign(achieved - desired)
        near = [
            self._learned(self.goals.reward(achieved + x, desired, info)) for x in (-step, step)
        ]
        is_far = (paid[wrong] < np.minimum(*near)) | (paid[wrong] > np.maximum(*near))
        for row in np.flatnonzero(is_far):
            raise RunError(
                f"A step paid {paid[wrong][row]:.4g}, where compute_reward gives "
                f"{computed[wrong][row]:.4g} for its goals, so hindsight would learn another task. "
                "Let compute_reward give the whole reward, from the goals and from numbers in "
                "info. A wrapper that changes the reward or the goals needs one of its own."
            )

    def _learned(self, reward: np.ndarray) -> np.ndarray:
        if self._transform is None:
            return reward
        values, index = np.unique(reward, return_inverse=True)
        return np.array([self._transform(float(x)) for x in values], np.float32)[index]
