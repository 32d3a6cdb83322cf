"""What the defaults are worked out from: a task's spaces, and a little random play in it."""

import math
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from agents.collect.random_play import at_random, at_rest, same_steps
from agents.collect.seated import host_collector
from agents.collect.setup import EnvSetup
from agents.collect.transitions import Request, Transitions, combined
from agents.config import AgentConfig
from agents.config.defaults import Glimpse
from agents.envs.resumable import Resets
from agents.errors import RunError, UsageError

_CHUNK, _MOST_STEPS, _SHARE_OF_RUN = 50, 3000, 0.03
_ENOUGH_EPISODES, _ENOUGH_STEPS = 3, 500


class TaskFacts:
    """The play has a seed of its own, so that all seeds of a group get the same defaults."""

    def __init__(self, config: AgentConfig, setup: EnvSetup, time_limit: int | None) -> None:
        resets = Resets(0, config.reseed_interval, config.random_start_actions)
        self._config, self._setup = config, replace(setup, resets=resets, render=False)
        self._cap = config.settings_at(config.run_length).get("clip_eplength") or 2**31 - 1
        self._limit = min(time_limit or math.inf, self._cap if config.clip_eplength else math.inf)
        self.action_size = setup.task.actions.action_size
        self.has_images = bool(setup.task.observations.images)

    @cached_property
    def glimpse(self) -> Glimpse:
        limit = None if math.isinf(self._limit) else int(self._limit)
        if not self._chunks:
            return Glimpse(limit)
        played = combined(np.concatenate, self._chunks)
        first = combined(lambda arrays: arrays[0][played.is_step[:, 0], 0], [played])
        return glimpse_of(first, limit, self._setup.task.observations.measured)

    @cached_property
    def has_independent_copies(self) -> bool:
        """Whether a second copy can be made, and leaves what the first one does as it was."""
        beside = self._play(2, 1) if self._chunks else []
        columns = (combined(lambda x: x[0][:, 0], each[:1]) for each in (self._chunks, beside))
        return bool(beside) and same_steps(*columns)

    @cached_property
    def _chunks(self) -> list[Transitions]:
        config = self._config
        if any(getattr(config, name) is not None for name in config.first_weights()):
            return []  # who brings a policy does not expect random actions
        copies = self._setup.num_envs if self._setup.is_batch else 1
        copies = self._setup.seating.players if self._setup.seating else copies
        steps = min(_SHARE_OF_RUN * config.run_length / copies, _MOST_STEPS)
        return self._play(copies, int(steps // _CHUNK)) if steps >= _CHUNK else []

    def _play(self, copies: int, most: int) -> list[Transitions]:
        """Nothing if the environment fails. Training reports that, with its step."""
        setup, chunks, episodes = replace(self._setup, num_envs=copies), list[Transitions](), 0
        behaviour = (at_random if self._config.plays_at_random else at_rest)(setup.task)
        attributes = self._config.attributes_at(0)
        collector = host_collector(setup, behaviour.description, range(copies))
        with suppress(RunError, UsageError), closing(collector):
            collector.open(None, attributes)
            for step in range(0, most * _CHUNK, _CHUNK):
                if episodes >= _ENOUGH_EPISODES and step >= _ENOUGH_STEPS:
                    break
                request = Request(step, _CHUNK, self._cap, behaviour, attributes=attributes)
                chunks.append(collector.collect(request).transitions)
                episodes += int(chunks[-1].ended[:, 0].sum())
            return chunks
        return []


def glimpse_of(steps: Transitions, time_limit: int | None, measured: np.ndarray) -> Glimpse:
    """From steps `[T]` of one environment. `measured` marks the features that are readings."""
    reward, ended, terminated = steps.reward, steps.ended, steps.terminated
    lengths = np.diff(np.flatnonzero(ended), prepend=-1)
    cut = lengths[~terminated[ended]]
    length: int | None
    if len(cut):
        length = int(cut.max())
    elif len(lengths) > 1 and lengths.min() == lengths.max():
        length = int(lengths[0])
    else:
        length = time_limit or (None if len(lengths) or len(reward) < 1000 else len(reward))
    early = np.flatnonzero(ended)[terminated[ended] & (lengths != length)]
    patience = math.inf
    if len(early) and reward.max() <= 0 and (costs := reward[~ended]).any():
        patience = float(reward[early].mean() / costs.mean())
    responses = _responses(steps, measured) or [1.0]
    return Glimpse(
        length,
        response=max(min(responses), 1.0),
        has_inertia=max(responses) >= 3,
        ends_early=bool(len(early)),
        is_late=bool(reward[ended].any() and not reward[~ended].any()),
        patience=patience if patience > 2 else math.inf,  # or else ending is no failure
    )


def _responses(steps: Transitions, measured: np.ndarray) -> list[float]:
    """1 / (1 − a reading's correlation with its next value), for each one that varies."""
    if not measured.any():
        return []
    before, after = (
        parts[0][:, measured].astype(float) for parts in (steps.observation, steps.next_observation)
    )
    spread, change = before.var(axis=0), np.square(after - before).mean(axis=0)
    moves = (spread > 0) & (change > 0)
    return (2 * spread[moves] / change[moves]).tolist()
