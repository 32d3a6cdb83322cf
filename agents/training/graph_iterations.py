"""Whole iterations on the device, several in a call, while the host logs those of the last call."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from agents.acting.description import Exploration
from agents.collect.compiled import CompiledCollector, scaled
from agents.collect.compiled_statistics import GraphNormalizer, Statistics
from agents.collect.rollouts import Rollouts
from agents.collect.transitions import Request, Rollout, Transitions
from agents.compiler.loops import only_if
from agents.compiler.program import Program
from agents.compiler.series import Series
from agents.compiler.stages import as_stage, stage
from agents.errors import RunError
from agents.learner import Figures, Learner, Settings
from agents.system.seeding import Stream
from agents.training.iterations import Iterations, ReadsAgent

# Of one call. Ctrl-C waits for two.
CALL_SECONDS, _CALL_BYTES, _MOST_IN_A_CALL = 0.1, 32e6, 64
_UNIT_NOISE = Exploration(np.float32(1))


class _Played(NamedTuple):
    """A rollout, and what follows from it before any learning."""

    raw: Transitions
    batch: Transitions  # normalised
    rescaled: Any  # its observations under the new statistics, which are these:
    statistics: Statistics
    is_sound: Any


class _Planned(NamedTuple):
    request: Request
    settings: Settings
    draws: Any
    plan: Any


def can_iterate_in_graph(learner: Learner, rollouts: Rollouts) -> bool:
    config = learner.config
    return (
        isinstance(rollouts.collector, CompiledCollector)
        and learner.learns_in_graph()
        and not (
            learner.observations.images or config.reward_transform or config.action_change_penalty
        )
    )


class GraphPrograms:
    """Every way through an iteration calls the same stages, and so gives the same bits."""

    def __init__(self, learner: Learner, collector: Any) -> None:
        self.normalizer, self._collector = GraphNormalizer(learner.normalizer), collector
        self._learn, self._config = learner.learn_in_graph, learner.config
        self._log_std = learner.log_std_stateless
        self._variables, self._is_staged = learner.saved_variables(), learner.improve.in_stages
        self._stage = as_stage(self._play)
        self.play = Series(self._only_play, learner.device)
        self.learn = Program(self._learned, learner.device, in_stages=True)
        self.iterate = Series(self._iterate, learner.device)

    def _play(self, episodes: Any, now: Statistics, noise: Any, integers: Any) -> Any:
        config, normalizer, scaling = self._config, self.normalizer, self.normalizer.scaling(now)
        if self._log_std.shape[0]:  # the actions are a Box, and the noise was drawn with σ = 1
            noise *= tf.exp(self._log_std)
        episodes, raw = self._collector.rollout(episodes, noise, scaling, integers)
        terminated = raw.terminated if config.bootstrap_truncated else raw.ended
        earned = raw.reward + config.step_bonus
        now, reward = normalizer.with_rewards(now, earned, terminated, raw.ended)
        now = normalizer.with_observations(now, raw.observation[0])
        batch = raw._replace(
            observation=scaled(scaling, raw.observation),
            next_observation=scaled(scaling, raw.next_observation),
            reward=reward,
            terminated=terminated,
            mask=() if isinstance(raw.mask, tuple) else raw.mask > 0,
        )
        rescaled = scaled(normalizer.scaling(now), raw.observation)
        return episodes, _Played(raw, batch, rescaled, now, self._collector.is_sound(raw))

    def _played(self, carry: Any, draws: Any) -> tuple[Any, _Played]:
        with self._collector.naming_faults():
            episodes, played = self._stage(*carry, *draws)
        return (episodes, played.statistics), played

    def _only_play(self, carry: Any, draws: Any) -> tuple[Any, _Played, Any]:
        carry, played = self._played(carry, draws)
        return carry, played, played.is_sound

    def _learned(self, *arguments: Any) -> Figures:
        return (
            self._learn(*arguments) if self._is_staged else stage(lambda: self._learn(*arguments))
        )

    def _iterate(self, carry: Any, row: Any) -> tuple[Any, Any, Any]:
        carry, (raw, batch, rescaled, statistics, is_sound) = self._played(carry, row[0])
        figures = only_if(is_sound, lambda: self._learned(batch, rescaled, *row[1:]))
        weights = [x.value.read_value() for x in self._variables]
        return carry, (raw, statistics, is_sound, figures, weights), is_sound


class GraphIterations(Iterations):
    """With `reads_agent` None, callbacks see each half of an iteration as it happens."""

    def __init__(
        self,
        learner: Learner,
        rollouts: Rollouts,
        programs: GraphPrograms,
        reads_agent: ReadsAgent | None,
        is_stopped: Callable[[], bool],
    ) -> None:
        super().__init__(learner, rollouts)
        self._programs, self._reads_agent, self._is_stopped = programs, reads_agent, is_stopped
        self._collector: Any = rollouts.collector
        self._device = ThreadPoolExecutor(1)
        self._calls: deque[tuple[list[_Planned], Future[Any]]] = deque()
        self._ready: deque[tuple[_Planned, Any]] = deque()
        self._count, self._must_wait = 1, False

    @property
    def is_ahead(self) -> bool:  # type: ignore[override]
        return bool(self._ready or self._calls)

    def collect(self) -> None:
        learner = self._learner
        if learner.step == 0:
            settings = learner.config.settings_at(0)
            self._rollouts.prime(_UNIT_NOISE, settings, self._prime)
        if self._reads_agent is None:
            self._planned = planned = self._plan(learner.step)
            self._played = self._play(planned.request, planned.draws)
            self._statistics = self._played.statistics
            self._rollouts.note(self._collector.finished(self._played.raw))
            return
        if not self._ready:
            self._fetch()
        self._planned, (raw, self._statistics, is_sound, *self._learned) = self._ready.popleft()
        self._check(raw, is_sound, self._planned.request)
        self._rollouts.note(self._collector.finished(raw))

    def update(self) -> Figures:
        learner, (*_, settings, _, plan) = self._learner, self._planned
        if self._reads_agent is None:
            played = self._played
            figures = self._programs.learn(played.batch, played.rescaled, plan, settings)
        else:
            figures, weights = self._learned
            learner.show_weights(weights if self.is_ahead else None)
        return figures | learner.logged_settings(settings)

    def merge(self) -> None:
        self._programs.normalizer.write(self._statistics)
        self._rollouts.open_returns = self._statistics.open_returns

    def close(self) -> None:
        """After a fault in the logs, the weights are a call or two further than the step says."""
        self._device.shutdown(cancel_futures=True)
        self._learner.show_weights(None)

    def _carry(self) -> tuple[Any, Statistics]:
        return self._collector.episodes, self._programs.normalizer.read(self._rollouts.open_returns)

    def _prime(self, request: Request) -> Rollout:
        draws = self._collector.draws(request)
        if self._reads_agent is None:
            return self._collector.finished(self._play(request, draws).raw)
        # The update is traced while the rollout compiles.
        self._programs.play.trace(carry := self._carry(), draws)
        playing, first = self._device.submit(self._play, request, draws), self._plan(0)
        self._programs.iterate.trace(carry, (first.draws, first.plan, first.settings))
        return self._collector.finished(playing.result().raw)

    def _play(self, request: Request, draws: Any) -> _Played:
        (self._collector.episodes, _), (played,) = self._programs.play(self._carry(), [draws])
        self._check(played.raw, played.is_sound, request)
        return played

    def _check(self, raw: Transitions, is_sound: Any, request: Request) -> None:
        if not is_sound:
            with self._rollouts.closing_on_a_fault():
                self._collector.check(raw, request)

    def _plan(self, step: int) -> _Planned:
        settings = self._learner.config.settings_at(step)
        request = self._rollouts.request(step, _UNIT_NOISE, settings, Stream.EXPLORATION)
        plan = self._learner.plan(self._learner.update_rng(step))
        return _Planned(request, settings, self._collector.draws(request), plan)

    def _fetch(self) -> None:
        """Wait for a call, with the next one queued behind it."""
        if not self._calls:
            self._next_step, self._must_wait = self._learner.step, False
            self._state: Any = self._carry()
            self._learner.show_weights(self._learner.read_weights())
            self._submit()
        if len(self._calls) < 2 and not (self._must_wait or self._is_stopped()):
            self._submit()
        planned, call = self._calls.popleft()
        self._collector.episodes, results, seconds = call.result()
        self._ready.extend(zip(planned, results, strict=False))
        size = sum(x.nbytes for x in tf.nest.flatten((results[0], planned[0].plan)))
        most = min(CALL_SECONDS * len(results) / seconds, _CALL_BYTES / size, _MOST_IN_A_CALL)
        self._count = max(int(most), 1)

    def _submit(self) -> None:
        config, planned = self._learner.config, list[_Planned]()
        assert self._reads_agent
        while len(planned) < self._count and not self._must_wait:
            try:
                planned.append(self._plan(step := self._next_step))
            except RunError:  # a schedule fails once the iterations before it are logged
                if not (planned or self._calls):
                    raise
                self._must_wait = True
                break
            self._next_step = after = step + config.steps_per_env * config.num_envs
            self._must_wait = after >= config.total_steps or self._reads_agent(step, after)
        if rows := [(x.draws, x.plan, x.settings) for x in planned]:
            self._calls.append((planned, self._device.submit(self._call, rows)))

    def _call(self, rows: list[Any]) -> Any:
        if self._state is None:  # the call before met a fault
            return None
        start, state, self._state = time.perf_counter(), self._state, None
        state, results = self._programs.iterate(state, rows)
        self._state = state if results[-1][2] else None
        return state[0], results, time.perf_counter() - start
