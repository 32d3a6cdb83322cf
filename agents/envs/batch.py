"""The one interface through which environments are stepped on the host."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from agents.envs.checked import EnvFailed, cost_in
from agents.envs.wrapping import call, set_attributes
from agents.errors import UsageError
from agents.spaces.observations import Parts
from agents.spaces.task import Task
from agents.system.storage import State


class Outcome(NamedTuple):
    """What one step gives. Each field has a row for each environment."""

    next_observation: Parts  # where the action led, also if the episode has ended
    reward: Any
    terminated: Any
    truncated: Any
    info: Any  # `info[row]` is a dict
    valid: Any = ()  # False where a row took no step, as in a reset. `()` if all always do.
    cost: Any = None  # by default `info["cost"]`, or NaN where there is none
    action: Any = None  # `[N, A]`, if a row's step began with an earlier call's action


class EnvBatch(ABC):
    """Environments that step together, each a *row*. `environment` may give one of your own.

    `observation` holds the parts that are to be acted on, as `Frames(task.observations, num_envs)`
    encodes them. Arrays that have been handed out are never written to again.
    """

    observation_space: Any  # of one row
    action_space: Any
    num_envs: int
    task: Task  # set before the first reset
    observation: Parts
    can_cut: bool = True  # whether `restart` works in the middle of an episode
    metadata: dict[str, Any] = {}
    spec = None

    @abstractmethod
    def reset(self, seeds: Sequence[int]) -> None:
        """Start an episode in each row."""

    @abstractmethod
    def restart(self, rows: list[int]) -> None:
        """Start the next episode in these rows, whose last one is over."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> Outcome:
        """Apply actions `[N, A]`, which `task.actions` turns into members of the space."""

    @abstractmethod
    def raw_observation(self, row: int) -> Any:
        """The row's latest observation as a member of its space, for controllers and recordings."""

    def masks(self) -> np.ndarray:
        """Flat masks `[N, options]` for `observation`."""
        raise UsageError(f"{type(self).__name__} has no masks(). Leave out action_mask.")

    def next_masks(self) -> np.ndarray:
        """Those for the latest step's `next_observation`. All False where there is none."""
        return self.masks()

    def allowed(self) -> np.ndarray:
        """`masks`, without the rows of a set that are padding."""
        task = self.task
        allowed = task.allowed(self.observation, self.masks() if task.has_mask else None)
        if task.observations.sets and not (has_choice := allowed.any(axis=1)).all():
            raise EnvFailed(int(has_choice.argmin()), task.no_choice())
        return allowed

    def next_allowed(self, after: Parts) -> np.ndarray:
        return self.task.allowed(after, self.next_masks() if self.task.has_mask else None)

    def offered_mask(self) -> str | None:
        """After a reset: where a mask could be found, in words."""
        return None if type(self).masks is EnvBatch.masks else "masks()"

    def costs(self, outcome: Outcome) -> Any:
        """For an outcome that has them only in its `info`."""
        costs, task, valid = [], self.task, outcome.valid
        for row in range(self.num_envs):
            try:
                info = outcome.info[row] if isinstance(valid, tuple) or valid[row] else {}
                costs.append(cost_in(info, task.needs_cost, task.cost_names))
            except UsageError as error:
                raise EnvFailed(row, error) from None
        return costs

    def state(self) -> list[State]:
        """What a checkpoint holds of each row."""
        return [{} for _ in range(self.num_envs)]

    def restore(self, states: list[State]) -> list[int]:
        """In place of the first reset. Gives the rows that could not go on from their state."""
        return list(range(self.num_envs))

    def set_attributes(self, values: Mapping[str, Any]) -> None:
        """Take the values of `env_schedules`."""
        set_attributes(self, values)

    def call(self, name: str, arguments: Any, keywords: Any) -> list[Any]:
        """For `call_envs`: an answer from each row, or one from the whole."""
        return [call(self, name, arguments, keywords)]

    def render(self, row: int) -> Any:
        """The row's present picture, if `metadata` has the render mode 'rgb_array'."""
        raise UsageError(f"{type(self).__name__} has no render(row).")

    def close(self) -> None:  # noqa: B027
        """Free what it holds."""

    @property
    def unwrapped(self) -> Any:
        return self
