"""What a run notes of its steps, so that it can be diagnosed without its environment."""

import math

import numpy as np

from agents.collect.episodes import Totals
from agents.collect.transitions import Transitions
from agents.spaces.task import Task
from agents.system.storage import State

EVIDENCE_FILE = "evidence.npz"

_SAMPLED_STEPS, _SAMPLED_ENVS, _MOST_FEATURES, _MOST_FIRST = 4096, 8, 128, 1000
_NEAR = 0.005  # of an action's range
_LATELY = 5000  # steps


class Evidence:
    """The first policy's episodes, the run's first steps, and the bounds that actions lie at."""

    def __init__(self, task: Task, num_envs: int, with_sample: bool = True) -> None:
        self._actions, layout = task.actions, task.observations
        low, high = self._actions.limits
        is_bounded = (high > low) & (np.maximum(-low, high) < 1e29)
        self._bounded = [x for x in self._actions.continuous_actions if is_bounded[x]]
        low, high = low[self._bounded], high[self._bounded]
        self._edges = low + _NEAR * (high - low), high - _NEAR * (high - low)
        # A part of an observation would look as if the rest were hidden.
        is_small = not (layout.images or layout.sets) and layout.measured.size <= _MOST_FEATURES
        self._sampled_envs = min(num_envs, _SAMPLED_ENVS)
        self._wanted = _SAMPLED_STEPS // self._sampled_envs if is_small and with_sample else 0
        self.has_begun = False
        self.first = np.zeros((0, 2))  # the return and the length of each
        self._is_first = np.zeros(num_envs, bool)  # the first policy began the open episode
        self._at_bounds, self._counted = np.zeros((2, len(self._bounded))), 0.0
        self._sample: dict[str, np.ndarray] = {}

    def add(
        self, steps: Transitions, finished: Totals, is_warm_up: bool
    ) -> dict[str, float | None]:
        """Take in a raw rollout and the episodes that ended in it. Gives columns of the logs."""
        ended = steps.ended
        self._note_first(ended, finished, is_warm_up or not self.has_begun)
        self.has_begun = True
        if len(self._sample.get("reward", ())) < self._wanted:
            self._extend_sample(steps)
        count, last = len(finished.returns), steps.reward[steps.terminated]
        columns = {
            "episode_return_std": float(finished.returns.std()) if count else None,
            "episode_terminated": len(last) / count if count else None,
            "episode_last_reward": float(last.sum()) / len(last) if len(last) else None,
        }
        return columns | ({"actions_at_bound": self._note_bounds(steps)} if self._bounded else {})

    def findings_need(self) -> State:
        """The content of the run folder's `EVIDENCE_FILE`."""
        shares = self._at_bounds / (self._counted or 1)
        return {"first": self.first, "at_bounds": shares, "sample": self._sample}

    def state(self) -> State:
        counts = {"at_bounds": self._at_bounds, "counted": self._counted}
        flags = {"has_begun": self.has_begun, "is_first": self._is_first}
        return {"first": self.first, "sample": self._sample} | counts | flags

    def restore(self, state: State) -> None:
        """A run that began without any has no first policy."""
        self.has_begun = bool(state.get("has_begun", True))
        if state:
            self.first, self._is_first = state["first"], state["is_first"]
            self._at_bounds, self._counted = state["at_bounds"], float(state["counted"])
            self._sample = state.get("sample", {})

    def _note_first(self, ended: np.ndarray, finished: Totals, is_first: bool) -> None:
        """Episodes count by their start, since the first ones to end are the short ones."""
        if not (is_first or self._is_first.any()):
            return
        counts = np.ones_like(ended) if is_first else self._is_first & (ended.cumsum(axis=0) == 1)
        found = np.column_stack([finished.returns, finished.lengths])[counts[ended]]
        self.first = np.concatenate([self.first, found])[:_MOST_FIRST]
        self._is_first = ~ended[-1] if is_first else self._is_first & ~ended.any(axis=0)

    def _note_bounds(self, steps: Transitions) -> float:
        actions = steps.action[steps.valid][..., self._bounded].reshape(-1, len(self._bounded))
        counts = np.array([(actions <= self._edges[0]).sum(0), (actions >= self._edges[1]).sum(0)])
        kept = math.exp(-len(actions) / _LATELY)
        self._at_bounds = kept * self._at_bounds + counts
        self._counted = kept * self._counted + len(actions)
        return float(counts.sum()) / max(actions.size, 1)

    def _extend_sample(self, steps: Transitions) -> None:
        shape = (*steps.reward.shape, -1)
        fields = {
            "observation": steps.observation[0].reshape(shape),
            "action": self._actions.clip(steps.action),
            "reward": steps.reward,
            "next_observation": steps.next_observation[0].reshape(shape),
            "ended": steps.ended,
            "valid": steps.is_step,
        }
        for name, values in fields.items():
            chunks = [self._sample.get(name, values[:0]), values]
            joined = np.concatenate([x[:, : self._sampled_envs] for x in chunks])
            self._sample[name] = joined[: self._wanted]
