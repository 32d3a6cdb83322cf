"""An agent's rollouts: the collector that suits it, and the episodes that they add up to."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from agents.acting.behaviour import Behaviour
from agents.acting.description import Exploration, PolicyDescription
from agents.collect.compiled import CompiledCollector, can_compile
from agents.collect.episodes import Episodes
from agents.collect.evidence import Evidence
from agents.collect.seated import host_collector
from agents.collect.self_play import SelfPlay, trimmed
from agents.collect.setup import EnvSetup
from agents.collect.transitions import Collector, Request, Rollout, Transitions, without_gaps
from agents.collect.workers import WorkerCollector, before_placement_ends, present_placement
from agents.compiler.program import Program
from agents.config.base import AgentConfig
from agents.envs.checked import blaming, no_cost
from agents.envs.compiled import CompiledEnv
from agents.envs.info import finite_number
from agents.envs.resumable import with_attributes_if
from agents.errors import RunError, UsageError, diverged, suggestion
from agents.models.host_actor import HostActor
from agents.spaces.normalizer import Normalizer
from agents.spaces.statistics import RunningStatistics
from agents.system.seeding import Stream
from agents.system.storage import State

log = logging.getLogger("agents")

_NO_CAP = 2**31 - 1
_TO_BE_EXACT = "Draw all randomness from self.np_random; python -m agents.check tests this."


class Rollouts:
    """Collects while its environments are open, and keeps its place in between."""

    def __init__(
        self,
        config: AgentConfig,
        setup: EnvSetup,
        compiled: CompiledEnv | None,
        policy: PolicyDescription,
        host_actor: HostActor,
        normalizer: Normalizer,
        episodes: Episodes,
    ) -> None:
        self.config, self._setup, self._policy, self._host_actor = config, setup, policy, host_actor
        self._normalizer, self.episodes = normalizer, episodes
        self.evidence = Evidence(setup.task, config.num_envs, with_sample=not setup.seating)
        self.figures: dict[str, float | None] = {}  # of the latest rollout, for the logs
        self.final_infos: list[dict[str, float]] = []
        self.latest: Transitions | None = None  # as the environments gave them
        self.steps = 0  # the real ones among those
        self._unmerged: Transitions | None = None  # whose returns the statistics still lack
        self.open_returns, self._ahead = np.zeros(config.num_envs), 0
        self._blank = policy.blank_inputs(config.num_envs)
        self._unseen = set(config.info_aggregates)
        self._rewards = RunningStatistics()  # their spread is the unit of `action_change_penalty`
        self._paused: State | None = None
        self._has_failed = False
        self._could_mask = hasattr(config, "action_mask") and not setup.task.has_mask
        self._opened_in: Any = None  # where workers were placed then
        self.collector: Collector = host_collector(setup, policy, range(config.num_envs))
        self.self_play = setup.seating and SelfPlay(setup.seating, config.num_envs)
        if setup.seating and setup.seating.self_play and host_actor.recipe is None:
            raise UsageError(
                f"self_play keeps earlier versions in NumPy, and this actor acts "
                f"{host_actor.description}. Use other layers, or set self_play=0."
            )
        if config.workers and host_actor.recipe is None:
            log.warning(f"No workers are started: the actor acts {host_actor.description}.")
        elif config.workers:
            self.collector = WorkerCollector(setup, policy, config.workers)
        elif compiled and can_compile(setup.task) and not config.render:
            program = partial(Program, device=host_actor.device, jit_compile=config.jit_compile)
            self.collector = CompiledCollector(setup, policy, compiled, host_actor.model, program)
        self._is_compiled = isinstance(self.collector, CompiledCollector)

    @property
    def description(self) -> str:
        acting = "" if self._is_compiled else f", and the actor acts {self._host_actor.description}"
        return f"Rollouts run {self.collector.description}{acting}."

    @property
    def is_open(self) -> bool:
        return self._opened_in is not None

    def open(self, step: int) -> None:
        """Make the environments and bring them to where they were, unless they are open."""
        has_workers = isinstance(self.collector, WorkerCollector)
        if has_workers and self._opened_in is not present_placement():
            self.pause()
        if self.is_open:
            return
        paused, self._paused = self._paused, None
        # Compiled environments keep another state than those on the host.
        fits = paused is not None and ("restarts" in paused) == self._is_compiled
        if paused and fits and not self._is_compiled:
            is_own = partial(self._is_scheduled, step)
            paused = {index: with_attributes_if(env, is_own) for index, env in paused.items()}
        try:
            lost = self.collector.open(paused if fits else None, self.config.attributes_at(step))
        except BaseException:
            self.collector.close()
            raise
        self._opened_in = present_placement()
        if self._could_mask and self._setup.task.actions.mask_size:
            self._could_mask, name = False, self._setup.source.name
            if place := self.collector.offered_mask():
                log.warning(f"{name} offers a mask in {place}. To obey it, set action_mask=True.")
        if has_workers:
            before_placement_ends(self.pause)
        lost = lost if fits else list(range(self.config.num_envs))
        if self._has_failed and paused is None:
            self._has_failed = False
            log.warning("The environments were closed when their rollout failed, and start anew.")
        elif lost and paused is not None:
            fix = "A vector environment never can." if self._setup.is_batch else _TO_BE_EXACT
            log.warning(
                f"This resume is not exact: {len(lost)} of {self.config.num_envs} environments "
                f"could not repeat the episode in progress, and start a new one. {fix}"
            )
        self.episodes.drop(lost)
        if self.self_play:
            self.self_play.drop(lost)
        self.open_returns[lost] = 0

    def pause(self) -> None:
        """Note where the environments are, and close them."""
        try:
            self._paused = self.collector.state() if self.is_open else self._paused
        finally:
            self.close()

    def close(self) -> None:
        """The episodes in progress are lost."""
        self._opened_in = None
        self.collector.close()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keep the environments open for a block, and leave them as they were found."""
        was_open = self.is_open
        self.open(0)
        try:
            yield
        except BaseException:
            self.close()
            raise
        if not was_open:
            self.pause()

    def prime(
        self,
        exploration: Exploration,
        settings: dict[str, float],
        play: Callable[[Request], Rollout] | None = None,
    ) -> None:
        """Fill the statistics that are still empty, from a rollout that nothing else sees."""
        normalizer = self._normalizer
        if not normalizer.needs_priming:
            return
        request = self.request(0, exploration, settings, Stream.PRIMING)
        transitions = self._as_learned((play or self._checked)(request).transitions, request)
        if not normalizer.features.count:
            normalizer.update_observations(transitions.seen)
        if not normalizer.returns.count:
            self._merged(transitions)
        self.collector.restart()

    def collect(
        self, step: int, exploration: Exploration, settings: dict[str, float]
    ) -> Transitions:
        """The next rollout, not normalised, with the rewards and the ends that are learned from.

        Only an agent with replay gets rows that are not valid.
        """
        config = self.config
        request = self.request(step, exploration, settings, Stream.EXPLORATION)
        request = self.self_play.with_earlier(request) if self.self_play else request
        played = self.note(self._checked(request), exploration.uniform)
        self._unmerged = transitions = self._as_learned(played, request)
        if self._normalizer.merges_first:
            self.merge_returns()
        if isinstance(transitions.valid, tuple):
            return transitions
        if not config.has_replay:
            return without_gaps(transitions, config.steps_per_env)
        # So that the ratio of updates to steps holds.
        self._ahead += self.steps - config.steps_per_env * config.num_envs
        return transitions

    def note(self, rollout: Rollout, is_warm_up: bool = False) -> Transitions:
        """Count a raw rollout's steps and episodes."""
        self.latest, self.final_infos = played, _ = rollout
        self.steps = played.reward.size if type(played.valid) is tuple else int(played.valid.sum())
        self.episodes.add(scored := self.self_play.scored(played) if self.self_play else played)
        self.figures = self.evidence.add(scored, self.episodes.finished, is_warm_up)
        self.figures |= self.self_play.figures if self.self_play else {}
        self._check_aggregates()
        return played

    @contextmanager
    def closing_on_a_fault(self) -> Iterator[None]:
        try:
            yield
        except BaseException:  # the environments are somewhere in the middle of a step
            self._has_failed = True
            self.close()
            raise

    def merge_returns(self) -> None:
        """Take the latest rollout into the statistics of returns."""
        if self._unmerged is not None:
            self.open_returns, self._unmerged = self._merged(self._unmerged), None

    def state(self) -> State:
        return {
            "collector": self._paused or self.collector.state(),
            "episodes": self.episodes.state(),
            "evidence": self.evidence.state(),
            "open_returns": self.open_returns,
            "ahead": self._ahead,
            "rewards": self._rewards.state(),
        } | ({"self_play": self.self_play.state()} if self.self_play else {})

    def restore(self, state: State) -> None:
        if state["open_returns"].shape != self.open_returns.shape:
            raise ValueError(f"it has num_envs={len(state['open_returns'])}")
        self.close()
        self._paused, self.open_returns = state["collector"], state["open_returns"]
        self._ahead = int(state["ahead"])
        self.episodes.restore(state["episodes"])
        self._rewards.restore(state.get("rewards", self._rewards.state()))
        self.evidence.restore(state.get("evidence", {}))
        if self.self_play:
            self.self_play.restore(state["self_play"])

    def _merged(self, of: Transitions) -> np.ndarray:
        merge = self._normalizer.update_returns
        return merge(of.reward, of.ended, self.open_returns, of.valid, of.terminated)

    def _is_scheduled(self, step: int, name: str, value: Any) -> bool:
        """A checkpoint may be someone else's, and text could name code."""
        config = self.config
        if name not in config.env_schedules or np.asarray(value).dtype.kind in "biuf":
            return name in config.env_schedules
        earlier = range(step, -1, -config.steps_per_env * config.num_envs)
        return any(repr(config.attributes_at(then)[name]) == repr(value) for then in earlier)

    def request(
        self, step: int, exploration: Exploration, settings: dict[str, float], stream: Stream
    ) -> Request:
        network = None if self._is_compiled else self._host_actor.network()
        # A weight that is not finite shows in any output, and must not reach an environment.
        scores = network(self._blank) if network else 0.0
        if not (np.isfinite(scores).all() and np.isfinite(exploration.scale).all()):
            raise diverged("A weight of the actor", step)
        policy = replace(self._policy, exploration=exploration)
        return Request(
            step=step,
            steps_per_env=self.config.steps_per_env,
            max_episode_steps=int(min(settings.get("clip_eplength", _NO_CAP), _NO_CAP)),
            behaviour=Behaviour(policy, self._normalizer.actor_scaling, network),
            stream=stream,
            attributes=self.config.attributes_at(step),
            ahead=self._ahead,
        )

    def _checked(self, request: Request) -> Rollout:
        with self.closing_on_a_fault():
            rollout = self.collector.collect(request)
        if self.self_play:
            rollout = rollout._replace(transitions=trimmed(rollout.transitions))
        task, cost = self._setup.task, rollout.transitions.cost
        if task.needs_cost and np.isnan(cost).any():
            time, index = np.argwhere(np.isnan(cost))[0, :2].tolist()
            place = request.place(time, index, self.config.num_envs)
            raise RunError(f"{place}: It reported {no_cost(task.cost_names)}")
        return rollout

    def _check_aggregates(self) -> None:
        """A misspelt name would give a column of zeros."""
        while self._unseen and self.final_infos:
            name, known = self._unseen.pop(), {x for info in self.final_infos for x in info}
            if not any(info.get(name) for info in self.final_infos):
                hint = suggestion(name, known - self.config.info_aggregates.keys())
                log.warning(f"info[{name!r}] was absent or 0 in the first episodes.{hint}")

    def _penalized(self, steps: Transitions, penalty: float) -> Transitions:
        size, sides = steps.action.shape[-1], (steps.observation, steps.next_observation)
        before, after = (parts[0][..., : size + 1] for parts in sides)
        change = np.square((after - before)[..., :size] / self._setup.task.actions.half_ranges)
        self._rewards.update(steps.reward[steps.is_step])
        fine = penalty * np.sqrt(self._rewards.var) * change.mean(axis=-1) * before[..., size]
        return steps._replace(reward=steps.reward - fine * steps.is_step)

    def _as_learned(self, transitions: Transitions, request: Request) -> Transitions:
        if transform := self.config.reward_transform:
            rewards, count = np.zeros(transitions.reward.shape), self.config.num_envs

            def place(_: object) -> str:
                return f"{request.place(time, i, count)}, in reward_transform({reward})"

            with blaming(place):
                for time, i in np.argwhere(transitions.is_step).tolist():
                    reward = float(transitions.reward[time, i])
                    rewards[time, i] = finite_number("result", transform(reward))
            transitions = transitions._replace(reward=rewards)
        if bonus := self.config.step_bonus:
            reward = transitions.reward + bonus * transitions.is_step
            transitions = transitions._replace(reward=reward)
        if penalty := self.config.action_change_penalty:
            transitions = self._penalized(transitions, penalty)
        if not self.config.bootstrap_truncated:
            transitions = transitions._replace(terminated=transitions.ended)
        return transitions
