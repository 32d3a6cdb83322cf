"""Playing a controller, and keeping its steps."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sized
from typing import Any

import numpy as np

from agents.acting.controller import Controller
from agents.collect.playing import Game
from agents.envs.source import EnvSource
from agents.errors import UsageError
from agents.imitation.npz import LABELS, Recording, arrays_of
from agents.spaces.nested import value_at
from agents.spaces.sets import as_rows, padded_space, replaced, sequences
from agents.system.memory import check_fits

# (observation, mask, the controller's action, whether the episode begins) ↦ the action to take
Driver = Callable[[Any, Any, Any, bool], Any]


class _Recorder(Controller):
    """Notes what it is shown, and what is done about it."""

    def __init__(self, controller: Controller, driver: Driver | None, env: Any) -> None:
        self._controller, self._driver, self._env = controller, driver, env
        self.rows = defaultdict[str, list[Any]](list)

    def reset(self) -> None:
        self._controller.reset()
        self._is_first = True

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        self.keep("observations", self._env.observation_space, observation)
        if mask is not None:
            self.rows["action_masks"].append(mask.copy())
        action = self._controller(observation, mask)
        if self._driver:
            self.keep(LABELS, self._env.action_space, action)
            action, self._is_first = self._driver(observation, mask, action, self._is_first), False
        self.keep("actions", self._env.action_space, action)
        return action

    def keep(self, stem: str, space: Any, value: Any) -> None:
        for path, box in sequences(space):
            value = replaced(
                value, path, as_rows(value_at(value, path), path, math.prod(box.shape))
            )
        for name, array in arrays_of(stem, padded_space(space, lambda _: 1), value).items():
            self.rows[name].append(array)


def record_episodes(
    controller: Controller,
    source: EnvSource,
    env: Any,
    seeds: Iterable[int],
    max_steps: float = math.inf,
    total_steps: float = math.inf,
    driver: Driver | None = None,
    is_whole: bool = False,
) -> Recording:
    """An episode for each seed, until `total_steps`. A `driver` acts in the controller's place.

    With `is_whole`, an episode that reaches `max_steps` is refused.
    """
    recorder = _Recorder(controller, driver, env)
    game, rows = Game(recorder, source, env), recorder.rows
    for episode, seed in enumerate(seeds):
        if (left := total_steps - len(rows["rewards"])) <= 0:
            break
        each, name = range(seed, seed + game.batch.num_envs), f"the controller's episode {episode}"
        for _, step, figures in game.episodes(each, [0], min(max_steps, left), name):
            rows["rewards"].append(float(step.reward[0]))
            rows["terminations"].append(is_over := bool(step.terminated[0]))
            rows["truncations"].append(bool(step.truncated[0]) or not (is_over or figures is None))
        if is_whole and not (step.terminated[0] or step.truncated[0]):
            raise UsageError(
                f"An episode had not ended after {max_steps:,} steps. Set --max-steps."
            )
        recorder.keep("last_observations", env.observation_space, game.batch.raw_observation(0))
        if not episode and isinstance(seeds, Sized):  # the first shows what all will take
            size = sum(np.asarray(values[0]).nbytes + 150 for values in rows.values())
            steps = len(rows["rewards"]) * len(seeds)
            check_fits(2 * size * steps, "These episodes", "Record fewer.")
    return {name: _joined(values) for name, values in rows.items()}


def _joined(values: list[Any]) -> np.ndarray:
    """The items of a `Sequence` are padded to the most that it had."""
    if not np.ndim(values[0]) or len(lengths := set(map(len, values))) == 1:
        return np.array(values)
    joined = np.zeros((len(values), max(lengths), *values[0].shape[1:]), values[0].dtype)
    for own, value in zip(joined, values, strict=True):
        own[: len(value)] = value
    return joined
