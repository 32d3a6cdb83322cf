"""Whole episodes of a policy or a controller, each from a seed of its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, repeat
from typing import Any

import numpy as np

from agents.acting.controller import Controller
from agents.acting.description import Carried
from agents.acting.policy import Policy
from agents.collect.host_loop import HostLoop
from agents.collect.transitions import Transitions
from agents.config.limits import Costs, names_of
from agents.envs.checked import blaming
from agents.envs.info import Figures
from agents.envs.source import EnvSource
from agents.errors import ControllerFailed


class Game:
    """A player on an open environment. With `rng`, a policy acts with the noise of training."""

    def __init__(
        self,
        player: Policy | Controller,
        source: EnvSource,
        env: Any,
        rng: np.random.Generator | None = None,
        cost_limit: Costs | None = None,
    ) -> None:
        if isinstance(player, Policy):
            player = player.for_spaces(env.observation_space, env.action_space)
        policy = player.description if isinstance(player, Policy) else None
        task = replace(
            policy.task if policy else source.controller_task(env),
            has_mask=bool(source.action_mask),
            needs_cost=cost_limit is not None,
            cost_names=names_of(cost_limit),
        )
        self.batch = source.as_batch(env, task)
        blank = policy.blank(self.batch.num_envs) if policy else {}
        self._loop = HostLoop(self.batch, blank, source.info_aggregates)
        self._player, self._rng = player, rng

    def episodes(
        self,
        seeds: Sequence[int],
        rows: Sequence[int],
        max_length: float,
        name: str,
        at_start: Callable[[], None] = lambda: None,
    ) -> Iterator[tuple[int, Transitions, Figures | None]]:
        """Reset, and give each step of these rows' first episodes, with figures at their ends.

        A controller has one state, and so plays one row. `name` says what this is, in messages.
        """
        going, time = list(rows), 0
        try:
            with blaming(lambda _: f"The environment failed at step {time} of {name}"):
                self._loop.reset(seeds)
                steps = self._steps(rows[0])
                at_start()
                lengths = dict.fromkeys(rows, 0)
                while going:
                    time += 1
                    step, outcome, figures = next(steps)
                    for row in list(going):
                        if type(step.valid) is tuple or step.valid[row]:
                            lengths[row] += 1
                            is_over = row in figures or lengths[row] >= max_length
                            if is_over:
                                going.remove(row)
                            yield row, step, self._loop.figures(row, outcome) if is_over else None
        except ControllerFailed as error:
            raise ControllerFailed(f"At step {time} of {name}: {error}") from error.__cause__

    def applied(self, row: int) -> np.ndarray:
        """The row's latest action, in the actor's units."""
        return self._loop.applied[row]

    def _steps(self, row: int) -> Iterator[Any]:
        player, rng, batch = self._player, self._rng, self.batch
        if isinstance(player, Policy):
            noises = (rng and player.description.draw(rng, batch.num_envs) for _ in count())
            return self._loop.steps(player.behaviour.act, noises)

        def act(parts: Any, masks: Any, carried: Carried, noise: None) -> Any:
            actions = batch.task.actions
            chosen = actions.uniform(np.zeros((batch.num_envs, actions.width)), masks).astype(float)
            own = player(batch.raw_observation(row), None if masks is None else masks[row])
            chosen[row] = actions.from_env(own, float)
            return chosen, chosen, carried

        player.reset()
        return self._loop.steps(act, repeat(None))
