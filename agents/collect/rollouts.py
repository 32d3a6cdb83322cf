"""An agent's rollouts: the collector that suits it, and the episodes that they add up to."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from agents.acting.behaviour import Behaviour, Exploration
from agents.collect.compiled import CompiledCollector, can_compile
from agents.collect.episodes import Episodes
from agents.collect.host import HostCollector
from agents.collect.setup import EnvSetup, point_out_mask
from agents.collect.transitions import Collector, Request, Rollout, Transitions
from agents.collect.vector import VectorCollector
from agents.collect.workers import WorkerCollector, before_placement_ends, present_placement
from agents.config.base import AgentConfig
from agents.envs.checked import failure, finite_number, no_cost
from agents.envs.compiled import CompiledEnv
from agents.envs.masks import KEY
from agents.errors import RunError, diverged, suggestion
from agents.models.host_actor import HostActor
from agents.spaces.normalizer import Normalizer
from agents.system.seeding import Stream
from agents.system.storage import State

log = logging.getLogger("agents")

_NO_CAP = 2**31 - 1
_FOR_AN_EXACT_RESUME = (
    "For an exact resume, draw all randomness from self.np_random; python -m agents.check tests "
    "this."
)


class Rollouts:
    """Collects while its environments are open, and keeps its place in between."""

    def __init__(
        self,
        config: AgentConfig,
        setup: EnvSetup,
        compiled: CompiledEnv | None,
        host_actor: HostActor,
        normalizer: Normalizer,
        device: str,
    ) -> None:
        self._config, self._host_actor, self._actions = config, host_actor, setup.actions
        self._normalizer, self._needs_cost = normalizer, setup.needs_cost
        self.episodes = Episodes(
            config.num_envs, bool(setup.observations.readings), setup.cost_names
        )
        self.final_infos: list[dict[str, float]] = []
        self._open_returns = np.zeros(config.num_envs)
        self._blank = normalizer.scaling(setup.observations.allocate(config.num_envs))
        self._blank += (np.zeros((config.num_envs, setup.memory_width), np.float32),) * bool(
            setup.memory_width
        )
        self._paused: State | None = None
        self._source, self._may_offer_mask = setup.source, setup.may_offer_mask
        self._has_failed = False
        self._opened_in: Any = None  # where workers were placed then
        self.latest: Transitions | None = None  # as the environments gave them
        self.collector: Collector = HostCollector(setup, range(config.num_envs))
        self._unseen = set(config.info_aggregates)
        if setup.is_vector:
            self.collector = VectorCollector(setup)
        elif config.workers and host_actor.recipe is None:
            log.warning(f"No workers are started: the actor acts {host_actor.description}.")
        elif config.workers:
            self.collector = WorkerCollector(setup, config.workers)
        elif compiled and can_compile(setup) and not config.render:
            self.collector = CompiledCollector(
                setup, compiled, host_actor.model, device, config.jit_compile
            )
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
        # Compiled, vector and host environments keep different states.
        marks = {"restarts": CompiledCollector, "vector_restarts": VectorCollector}
        fits = paused is not None and all(
            (mark in paused) == isinstance(self.collector, kind) for mark, kind in marks.items()
        )
        try:
            lost = self.collector.open(paused if fits else None, self._config.attributes_at(step))
        except BaseException:
            self.collector.close()
            raise
        self._opened_in = present_placement()
        if self._may_offer_mask and KEY in self.collector.call("latest_reset", (), {})[0][1]:
            point_out_mask(self._source, f"info[{KEY!r}]")
        self._may_offer_mask = False
        if has_workers:
            before_placement_ends(self.pause)
        lost = lost if fits else list(range(self._config.num_envs))
        if self._has_failed and paused is None:
            self._has_failed = False
            log.warning("The environments were closed when their rollout failed, and start anew.")
        elif lost and paused is not None:
            is_vector = isinstance(self.collector, VectorCollector)
            log.warning(
                f"This resume is not exact: {len(lost)} of {self._config.num_envs} environments "
                "could not repeat the episode in progress, and start a new one. "
                + ("A vector environment never can." if is_vector else _FOR_AN_EXACT_RESUME)
            )
        self.episodes.drop(lost)
        self._open_returns[lost] = 0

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

    def prime(self, exploration: Exploration, settings: dict[str, float]) -> None:
        """Fill the moments that are still empty, from a rollout that nothing else sees."""
        normalizer = self._normalizer
        if not normalizer.needs_priming:
            return
        request = self._request(0, exploration, settings, Stream.PRIMING)
        transitions = self._as_learned(self._checked(request).transitions, request)
        if not normalizer.readings.count:
            normalizer.update_observations(transitions.observation)
        if not normalizer.returns.count:
            normalizer.update_returns(transitions.reward, transitions.ended, self._open_returns)
        self.collector.restart()

    def collect(
        self, step: int, exploration: Exploration, settings: dict[str, float]
    ) -> Transitions:
        """The next rollout, not normalised, with `reward_transform` and `bootstrap_truncated`."""
        request = self._request(step, exploration, settings, Stream.EXPLORATION)
        transitions, self.final_infos, played = self._checked(request)
        self.episodes.add(*played or (transitions,))
        self._check_aggregates()
        self.latest = transitions
        return self._as_learned(transitions, request)

    def merge_returns(self, transitions: Transitions) -> None:
        self._open_returns = self._normalizer.update_returns(
            transitions.reward, transitions.ended, self._open_returns
        )

    def state(self) -> State:
        return {
            "collector": self._paused or self.collector.state(),
            "episodes": self.episodes.state(),
            "open_returns": self._open_returns,
        }

    def restore(self, state: State) -> None:
        if state["open_returns"].shape != self._open_returns.shape:
            raise ValueError(f"it has num_envs={len(state['open_returns'])}")
        self.close()
        self._paused, self._open_returns = state["collector"], state["open_returns"]
        self.episodes.restore(state["episodes"])

    def _request(
        self, step: int, exploration: Exploration, settings: dict[str, float], stream: Stream
    ) -> Request:
        network = None if self._is_compiled else self._host_actor.network()
        # A weight that is not finite shows in any output, and must not reach an environment.
        scores = network(self._blank) if network else 0.0
        if not (np.isfinite(scores).all() and np.isfinite(exploration.std).all()):
            raise diverged("A weight of the actor", step)
        return Request(
            step=step,
            steps_per_env=self._config.steps_per_env,
            max_episode_steps=int(min(settings.get("clip_eplength", _NO_CAP), _NO_CAP)),
            behaviour=Behaviour(
                self._actions,
                self._normalizer.scaling,
                exploration,
                network,
                bool(self._config.memory_width),
            ),
            stream=stream,
            attributes=self._config.attributes_at(step),
        )

    def _checked(self, request: Request) -> Rollout:
        try:
            rollout = self.collector.collect(request)
        except BaseException:  # they are somewhere in the middle of a step
            self._has_failed = True
            self.close()
            raise
        cost = (rollout.played[0] if rollout.played else rollout.transitions).cost
        if self._needs_cost and np.isnan(cost).any():
            time, index = np.argwhere(np.isnan(cost))[0, :2].tolist()
            place = request.place(time, index, self._config.num_envs)
            raise RunError(f"{place}: It reported {no_cost(self._config.cost_names)}")
        return rollout

    def _check_aggregates(self) -> None:
        """A misspelt name would give a column of zeros."""
        while self._unseen and self.final_infos:
            name, known = self._unseen.pop(), {x for info in self.final_infos for x in info}
            if not any(info.get(name) for info in self.final_infos):
                hint = suggestion(name, known - self._config.info_aggregates.keys())
                log.warning(f"info[{name!r}] was absent or 0 in the first episodes.{hint}")

    def _as_learned(self, transitions: Transitions, request: Request) -> Transitions:
        if transform := self._config.reward_transform:
            rewards = np.empty(transitions.reward.shape)
            for (time, index), reward in np.ndenumerate(transitions.reward):
                try:
                    rewards[time, index] = finite_number("result", transform(float(reward)))
                except Exception as error:
                    place = request.place(time, index, self._config.num_envs)
                    raise failure(f"{place}, in reward_transform({reward})", error) from error
            transitions = transitions._replace(reward=rewards)
        if not self._config.bootstrap_truncated:
            transitions = transitions._replace(terminated=transitions.ended)
        return transitions
