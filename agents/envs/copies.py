"""Single Gymnasium environments as a batch."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import gymnasium
import numpy as np

from agents.envs.batch import EnvBatch, Outcome
from agents.envs.checked import FAULTS, EnvFailed, checked_reset, cost_in, five_values
from agents.envs.info import finite_number
from agents.envs.masks import MaskReader, mask_method, offered_mask
from agents.envs.wrapping import call, set_attributes
from agents.spaces.frames import Frames
from agents.spaces.observations import ObservationLayout, Parts
from agents.spaces.task import Task


class Copy:
    """One environment, with everything that it returns checked."""

    observation: Any
    info: dict[str, Any]

    def __init__(self, env: gymnasium.Env[Any, Any], task: Task, action_mask: Any = False) -> None:
        self.env, self.task, self._frames = env, task, Frames(task.observations)
        self._reader = MaskReader(action_mask, env.action_space) if action_mask else None

    def reset(self, seed: int | None) -> Parts:
        self.observation, self.info = checked_reset(self.env, seed)
        return self._frames.first(self.observation)

    def step(self, action: Any) -> tuple[Parts, float, bool, bool]:
        result = self.env.step(action)
        if len(result) != 5 or type(result[4]) is not dict:
            result = five_values(result)
        self.observation, reward, terminated, truncated, self.info = result
        reward = finite_number("reward", reward)
        return self._frames.encode(self.observation), reward, bool(terminated), bool(truncated)

    def note(self, action: np.ndarray, reward: float) -> None:
        """Told of each step, with the action as the policy gave it."""

    def mask(self) -> Any:
        """Read only when asked, so that a last observation's may be empty or absent."""
        return self._reader and self._reader.read(self.env, self.observation, self.info)

    def allowed(self) -> Any:
        """`[1, options]`, without the rows of a set that are padding. None if all always are."""
        layout, mask = self.task.observations, self.mask()[None] if self._reader else None
        parts = layout.encode(self.observation) if layout.sets else ()
        return self.task.allowed(tuple(part[None] for part in parts), mask)


class Copies(EnvBatch):
    def __init__(self, copies: Sequence[Copy]) -> None:
        self.copies, self.num_envs, self.task = copies, len(copies), copies[0].task
        first = copies[0].env
        self.observation_space, self.action_space = first.observation_space, first.action_space
        self.metadata = first.metadata
        self._blanks = _blanks(self.task.observations, len(copies))
        self.observation = next(self._blanks)

    def reset(self, seeds: Sequence[int]) -> None:
        self._begin(dict(enumerate(seeds)))

    def restart(self, rows: list[int]) -> None:
        self._begin(dict.fromkeys(rows))

    def step(self, actions: np.ndarray) -> Outcome:
        task, after = self.task, next(self._blanks)
        applied, rows = task.actions.to_env(actions), []
        try:
            for row, copy in enumerate(self.copies):
                parts, reward, terminated, truncated = copy.step(applied[row])
                # Copied at once: many environments write their next observation over this one.
                for index, part in enumerate(parts):
                    after[index][row] = part
                copy.note(actions[row], reward)
                cost = cost_in(copy.info, task.needs_cost, task.cost_names)
                rows.append((reward, terminated, truncated, copy.info, cost))
        except FAULTS as error:
            raise EnvFailed(row, error) from error
        self.observation, (rewards, ends, cuts, infos, costs) = after, zip(*rows)  # noqa: B905
        return tuple.__new__(
            Outcome, (after, rewards, ends, cuts, infos, (), costs, None)
        )  # quicker

    def raw_observation(self, row: int) -> Any:
        return self.copies[row].observation

    def masks(self) -> np.ndarray:
        masks = []
        try:
            for copy in self.copies:
                masks.append(copy.mask())
        except FAULTS as error:
            raise EnvFailed(len(masks), error) from error
        return np.array(masks)

    def next_masks(self) -> np.ndarray:
        masks = np.zeros((self.num_envs, self.task.actions.mask_size), bool)
        for row, copy in enumerate(self.copies):
            with suppress(Exception):  # where an action is due, `masks` asks again
                masks[row] = copy.mask()
        return masks

    def offered_mask(self) -> str | None:
        first = self.copies[0]
        return offered_mask(self.observation_space, first.info, mask_method(first.env))

    def set_attributes(self, values: Mapping[str, Any]) -> None:
        for copy in self.copies:
            set_attributes(copy.env, values)

    def call(self, name: str, arguments: Any, keywords: Any) -> list[Any]:
        return [call(copy.env, name, arguments, keywords) for copy in self.copies]

    def render(self, row: int) -> Any:
        return self.copies[row].env.render()

    def _begin(self, seeds: Mapping[int, int | None]) -> None:
        self.observation = tuple([part.copy() for part in self.observation])
        for row, seed in seeds.items():
            try:
                self._show(row, self.copies[row].reset(seed))
            except FAULTS as error:
                raise EnvFailed(row, error) from error

    def _show(self, row: int, parts: Parts) -> None:
        for stored, part in zip(self.observation, parts, strict=True):
            stored[row] = part


def _blanks(layout: ObservationLayout, count: int) -> Iterator[Parts]:
    """Room for each step's observations. Taking it many steps at a time is quicker."""
    blocks = (zip(*layout.allocate(32, count), strict=True) for _ in repeat(None))
    return chain.from_iterable(blocks) if layout.shapes else repeat(())
