"""Rollouts of environments in this process. Workers run this too: no TensorFlow here."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain, repeat
from typing import Any

import numpy as np

from agents.acting.description import PolicyDescription
from agents.collect.host_loop import HostLoop
from agents.collect.plain_loop import PlainLoop, is_plain
from agents.collect.setup import EnvSetup
from agents.collect.transitions import Request, Rollout, Transitions, combined
from agents.envs.batch import EnvBatch
from agents.envs.checked import EnvFailed, blaming
from agents.envs.info import as_number, finite_number
from agents.envs.resumable import ResumableCopies, ResumableCopy
from agents.errors import UsageError
from agents.system.seeding import Stream, derive_seed
from agents.system.storage import State

_BY_ROW = ("reward", "cost", "terminated", "truncated")  # a tuple here is no nest


class HostCollector:
    """Steps the environments with the given indices.

    Single environments have random streams of their own, so that workers change no bit.
    """

    def __init__(self, setup: EnvSetup, policy: PolicyDescription, indices: Sequence[int]) -> None:
        self._setup, self._policy, self._indices = setup, policy, indices
        self._closing, self._resets = ExitStack(), 0
        as_batch = "in a vector environment, which does not resume exactly"
        self.description = as_batch if setup.is_batch else "in this process"

    def open(self, state: State | None, attributes: dict[str, Any] | None = None) -> list[int]:
        blank = self._policy.blank(len(self._indices))
        kind = PlainLoop if is_plain(self._setup) else HostLoop
        self._loop = kind(self._make(), blank, self._setup.source.info_aggregates)
        self._loop.batch.set_attributes(attributes or {})
        lost = everyone = list(range(len(self._indices)))
        with blaming(lambda row: f"{self._who(row)} failed in its first reset"):
            if state is not None:
                states = [state[str(index)] for index in self._indices]
                self._resets, lost = int(states[0]["resets"]), self._loop.restore(states)
            if lost == everyone:
                self._reset()
            else:
                self._loop.restart(lost)
        return [] if state is None else [self._indices[row] for row in lost]

    def restart(self) -> None:
        with blaming(lambda row: f"{self._who(row)} failed in a reset at step 0"):
            self._reset()

    def collect(self, request: Request) -> Rollout:
        loop, noise = self._loop, self._noise(request)

        def place(row: int | None) -> str:
            index = None if row is None else self._indices[row]
            return request.place(loop.reached, index, self._setup.num_envs)

        with blaming(place):
            loop.reached = 0
            loop.batch.set_attributes(request.attributes)
            if isinstance(loop, PlainLoop):
                rollout = loop.rollout(request.behaviour, noise, request.max_episode_steps)
            else:
                rollout = self._step_by_step(request, noise)
            reward = rollout.transitions.reward
            for loop.reached, row in np.argwhere(~np.isfinite(reward))[:1].tolist():
                try:
                    finite_number("reward", reward[loop.reached, row])
                except UsageError as error:
                    raise EnvFailed(row, error) from None
        return rollout

    def call(self, name: str, arguments: Any, keywords: Any) -> list[Any]:
        return self._loop.batch.call(name, arguments, keywords)

    def offered_mask(self) -> str | None:
        return self._loop.batch.offered_mask()

    def state(self) -> State:
        states = zip(self._indices, self._loop.state(), strict=True) if self._resets else ()
        return {str(index): state | {"resets": self._resets} for index, state in states}

    def close(self) -> None:
        self._closing.close()

    def _step_by_step(self, request: Request, noise: Any) -> Rollout:
        setup, loop, count = self._setup, self._loop, len(self._indices)
        fields, infos, extras = list[Any](), list[Any](), []
        left, most = request.steps_per_env * count - request.ahead, request.max_episode_steps
        steps = loop.steps(request.behaviour.act, noise, most, setup.with_next_mask)
        for step, outcome, figures in steps:
            fields += step  # a list of steps would keep the garbage collector busy
            if setup.info_extras:
                extras.append([self._extras(outcome.info[row]) for row in range(count)])
            left -= count if type(step.valid) is tuple else int(np.sum(step.valid))
            if figures:
                infos += figures.values()
                loop.restart()
            if left <= 0:
                break
            loop.reached += 1
        return Rollout(self._joined(fields, extras), infos)

    def _make(self) -> EnvBatch:
        setup, source, copies = self._setup, self._setup.source, []
        if setup.is_batch:
            return source.as_batch(self._closing.enter_context(source.make()), setup.task)
        for index in self._indices:
            making = source.make_in_window() if setup.render and index == 0 else source.make()
            env = self._closing.enter_context(making)
            copies.append(ResumableCopy(setup.resets, index, env, setup.task, source.action_mask))
        return ResumableCopies(copies)

    def _reset(self) -> None:
        first = derive_seed(self._setup.resets.seed, Stream.RESET, 0, self._resets) >> 1
        self._resets += 1
        self._loop.reset([first + index for index in self._indices])

    def _noise(self, request: Request) -> Any:
        """`[N, width]` for each step, also for those that make up for rows that were not valid."""
        draw, seed = request.behaviour.description.draw, self._setup.resets.seed
        steps, count = request.steps_per_env, len(self._indices)
        if not self._setup.is_batch:
            return np.stack([draw(request.rng(seed, i), steps) for i in self._indices], 1)
        rng = request.rng(seed)
        blocks = (draw(rng, steps * count).reshape(steps, count, -1) for _ in repeat(None))
        return chain.from_iterable(blocks)

    def _extras(self, info: Any) -> list[float | None]:
        return [as_number(info.get(name)) for name in self._setup.info_extras]

    def _joined(self, fields: list[Any], extras: list[Any]) -> Transitions:
        """`fields` has those of each step in turn."""
        columns = []
        for index, name in enumerate(Transitions._fields):
            column = fields[index :: len(Transitions._fields)]
            columns.append(np.array(column) if name in _BY_ROW else combined(np.array, column))
        played = Transitions(*columns)
        carried = {x.name: played.extras[x.name] for x in self._policy.at("network")}
        reward, cost = (x.astype(float, copy=False) for x in (played.reward, played.cost))
        if not isinstance(played.valid, tuple):
            reward[~played.valid] = cost[~played.valid] = 0
        return played._replace(
            action=played.action.astype(np.float32, copy=False),
            reward=reward,
            cost=cost,
            extras=carried | ({"info": np.array(extras, np.float32)} if extras else {}),
        )

    def _who(self, row: int | None) -> str:
        return "The environment" if row is None else f"Environment {self._indices[row]}"
