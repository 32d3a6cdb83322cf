"""Rollouts of a vector environment, whose copies all step in one call."""

import logging
import math
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from agents.acting.behaviour import blank_memory
from agents.collect.setup import EnvSetup
from agents.collect.transitions import Request, Rollout, Transitions
from agents.envs.checked import cost_in, failure
from agents.envs.five_values import five_values
from agents.envs.info import Tally, numbers_in
from agents.envs.vector import (
    CopyFailed,
    call_copies,
    info_of,
    reset_mode,
    row_of,
    set_vector_attributes,
    vector_of,
)
from agents.errors import RunError, UsageError
from agents.spaces.frames import Frames, in_rows
from agents.spaces.nested import leaves, nest, value_at
from agents.spaces.observations import Parts
from agents.system.seeding import Stream, derive_seed, generator
from agents.system.storage import State

log = logging.getLogger("agents")


class VectorCollector:
    """Gives each copy's first `steps_per_env` real steps.

    Where a reset takes a step of its own, copies that had fewer resets get there sooner. What they
    play after that counts in their episodes' scores, and is not learned from: by the next rollout
    it would be another policy's.
    """

    description = "in a vector environment, which does not resume exactly"

    def __init__(self, setup: EnvSetup) -> None:
        self._setup, self._restarts = setup, 0
        self._made: Any = None
        self._has_warned = False

    def open(self, state: State | None, attributes: dict[str, Any] | None = None) -> list[int]:
        self._made = self._setup.source.make()
        self._env = vector_of(self._made)
        self._mode, self._masks = reset_mode(self._env), self._made.unwrapped.masks
        self._restarts = int(state["vector_restarts"]) if state else self._restarts
        set_vector_attributes(self._env, attributes or {})
        self.restart()
        return list(range(self._setup.num_envs)) if state else []

    def restart(self) -> None:
        setup, count = self._setup, self._setup.num_envs
        seed = derive_seed(setup.seed, Stream.RESET, 0, self._restarts) >> 1  # copies add to it
        self._restarts += 1
        self._frames = Frames(setup.observations, count)
        self._memory, self._lengths = (
            blank_memory(setup.actions, count, setup.memory_width),
            np.zeros(count, int),
        )
        self._tallies = [Tally(setup.source.info_aggregates) for _ in range(count)]
        self._waiting = np.zeros(count, bool)  # their next step is a reset
        try:
            observation, info = self._env.reset(seed=seed)
            self._current = self._kept(self._frames.first(observation))
            self._due = [(observation, info, ~self._waiting)]  # whose masks are still to be read
        except Exception as error:
            raise failure("The vector environment failed in a reset", error) from error

    def collect(self, request: Request) -> Rollout:
        setup, steps, count = self._setup, request.steps_per_env, self._setup.num_envs
        set_vector_attributes(self._env, request.attributes)
        rng = generator(setup.seed, request.stream, request.step)
        noise = request.behaviour.draw(rng, steps * count).reshape(steps, count, -1)
        rows: list[tuple[Any, ...]] = []
        infos: list[dict[str, float]] = []
        false_steps = np.zeros(count, int)
        while (time := len(rows)) < steps or time - false_steps.max() < steps:
            false_steps += self._waiting
            drawn = noise[time] if time < steps else request.behaviour.draw(rng, count)
            try:
                rows.append(self._step(request, drawn, infos))
            except CopyFailed as error:
                raise failure(request.place(time, error.index, count), error) from None
            except Exception as error:
                place = f"The vector environment failed at step {request.step + time * count + 1}"
                raise failure(place, error) from error

        *fields, real = map(_stacked, zip(*rows, strict=True))
        played = Transitions(*fields)
        played.reward[~real] = played.cost[~real] = 0
        for time, index in np.argwhere(~np.isfinite(played.reward))[:1].tolist():
            raise RunError(
                f"{request.place(time, index, count)}: The reward is {played.reward[time, index]}. "
                "It must be finite."
            )
        if self._mode is AutoresetMode.SAME_STEP and not self._has_warned:
            self._check_last_observations(played)
        if real.all():
            return Rollout(played, infos)
        firsts = np.argsort(~real, axis=0, kind="stable")[:steps], np.arange(count)
        picked = (
            tuple(x[firsts] for x in of) if type(of) is tuple else of[firsts] for of in played
        )
        return Rollout(Transitions(*picked), infos, (played, real))

    def call(self, name: str, arguments: Any, keywords: Any) -> list[Any]:
        return call_copies(self._env, name, arguments, keywords)

    def state(self) -> State:
        return {"vector_restarts": self._restarts}

    def close(self) -> None:
        made, self._made = self._made, None
        if made is not None:
            made.close()

    def _step(self, request: Request, noise: np.ndarray, infos: list[Any]) -> tuple[Any, ...]:
        """The fields of `Transitions` for one step, and which copies really took it."""
        before, real = self._current, ~self._waiting
        while self._masks and self._due:
            self._masks.update(*self._due.pop(0))
        mask, memory = self._masks.values if self._masks else None, self._memory
        action, self._memory = request.behaviour.act(before, memory, noise, mask)
        result = five_values(self._env.step(self._setup.actions.to_vector_env(action)))
        observation, reward, terminated, truncated, info = result
        terminated, truncated = np.logical_and(terminated, real), np.logical_and(truncated, real)
        if self._mode is AutoresetMode.DISABLED:  # only then can `clip_eplength` be set
            self._lengths += 1
            truncated |= self._lengths >= request.max_episode_steps
        ended = terminated | truncated
        finished = ended.nonzero()[0].tolist()

        last = self._last(observation, info, finished)
        after = self._current = self._read(last)
        cost = self._costs(info, ended, real)
        if self._setup.source.info_aggregates:
            tallied = {
                i: self._tallies[i].add(info_of(info, i, ended[i]))
                for i in real.nonzero()[0].tolist()
            }
            infos += [numbers_in(tallied[index]) for index in finished]
        else:
            infos += [numbers_in(info_of(info, index, ended=True)) for index in finished]

        starts, self._due = (
            ended,
            [(observation, info, ~ended | ("final_obs" in info))] if self._masks else [],
        )
        next_mask = self._next_masks(last, info, finished) if self._setup.needs_next_mask else ()
        if self._mode is AutoresetMode.NEXT_STEP:
            starts, self._waiting = self._waiting, ended
        elif finished and self._mode is AutoresetMode.DISABLED:
            if self._due:  # before the reset writes over them
                self._masks.update(*self._due.pop())
            observation, info = self._env.reset(options={"reset_mask": ended.copy()})
            self._due = [(observation, info, ended)]
        if np.count_nonzero(starts):
            self._begin(observation, starts)
        extras = (() if mask is None else mask, memory if self._setup.memory_width else ())
        reward = np.array(reward, float).ravel()
        return before, action, reward, cost, after, terminated, truncated, *extras, next_mask, real

    def _next_masks(self, last: Any, info: dict[str, Any], finished: list[int]) -> np.ndarray:
        self._masks.update(*self._due.pop())
        masks = self._masks.values.copy()
        for index in finished:
            masks[index] = self._masks.last(last, info, index)
        return masks

    def _begin(self, observation: Any, starts: np.ndarray) -> None:
        self._lengths[starts], self._memory[starts] = 0, 0
        if self._mode is not AutoresetMode.NEXT_STEP or self._setup.observations.frame_stack > 1:
            pairs = zip(
                self._kept(self._frames.first(observation, starts)), self._current, strict=True
            )
            self._current = tuple([in_rows(starts, new, old) for new, old in pairs])
        for index in starts.nonzero()[0] if self._setup.source.info_aggregates else ():
            self._tallies[index] = Tally(self._setup.source.info_aggregates)

    def _last(self, observation: Any, info: dict[str, Any], finished: list[int]) -> Any:
        """Where the actions led, also for the copies that have been reset since."""
        if not finished:
            return observation
        if ("final_obs" in info) != (self._mode is AutoresetMode.SAME_STEP):
            raise UsageError(
                "With metadata['autoreset_mode'] = AutoresetMode.SAME_STEP, and only then, an "
                "episode's last observation must be in info['final_obs']."
            )
        if "final_obs" not in info:
            return observation
        space, batches = self._setup.observations.space, []
        for path, _ in leaves(space, "observation"):
            batches.append(batch := np.array(value_at(observation, path)))
            for index in finished:
                batch[index] = value_at(info["final_obs"][index], path)
        return nest(space, iter(batches))

    def _check_last_observations(self, played: Transitions) -> None:
        """Gymnasium keeps the last observation without copying it, and then resets."""
        cut = played.truncated[:-1]
        before, last = (
            [x[:-1][cut] for x in of] for of in (played.observation, played.next_observation)
        )
        first = [part[1:][cut] for part in played.observation]
        if all(map(np.array_equal, last, first)) and not all(map(np.array_equal, last, before)):
            self._has_warned = True
            log.warning(
                "info['final_obs'] is the next episode's first observation, so time limits "
                "bootstrap from the wrong state. Let the environment's reset return a new array."
            )

    def _read(self, observation: Any) -> Parts:
        try:
            return self._kept(self._frames.encode(observation))
        except UsageError:
            layout = self._setup.observations.frame
            for index in range(self._setup.num_envs):
                try:
                    layout.encode(row_of(observation, layout.space, index))
                except UsageError as error:
                    raise CopyFailed(index, error) from None
            raise

    def _kept(self, parts: Parts) -> Parts:
        """Copies, since many environments write their next observation over this one."""
        dtypes = self._setup.observations.dtypes
        return tuple(
            [np.array(x, dtype, order="C") for x, dtype in zip(parts, dtypes, strict=True)]
        )

    def _costs(self, info: dict[str, Any], ended: np.ndarray, real: np.ndarray) -> np.ndarray:
        is_needed, names = self._setup.needs_cost, self._setup.cost_names
        costs = np.full((len(real), len(names)) if names else len(real), math.nan)
        if "cost" in info or "cost" in info.get("final_info", ()):
            for index in real.nonzero()[0].tolist():
                try:
                    costs[index] = cost_in(info_of(info, index, ended[index]), is_needed, names)
                except UsageError as error:
                    raise CopyFailed(index, error) from None
        return costs


def _stacked(values: tuple[Any, ...]) -> Any:
    if isinstance(values[0], tuple):
        return tuple(map(np.array, zip(*values, strict=True)))
    return np.array(values)
