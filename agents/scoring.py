"""`evaluate_policy`: whole episodes of an agent, a policy, a saved model or a rule."""

import contextlib
import copy
import logging
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agents.acting.controller import Controller, takes_mask
from agents.acting.policy import Policy
from agents.collect.evaluation import play
from agents.collect.result import Result
from agents.collect.scores import noise_remark
from agents.config.base import AgentConfig, folded
from agents.config.environment import is_fitted, is_object
from agents.config.keys import COST_LIMIT, MOST, Rule, whole
from agents.config.limits import by_name
from agents.config.stored import limit_at
from agents.deploy.description import Description, read_description, space_fault
from agents.deploy.folder import PathLike, find_model
from agents.deploy.rivals import check_opponents, with_opponents
from agents.envs.fitted.folder import folder_of
from agents.envs.ownership import is_in_use
from agents.envs.source import EnvSource
from agents.envs.table import Table
from agents.envs.vector import VectorBatch
from agents.envs.video import MAX_FPS, Camera, pace, video_file
from agents.envs.wrapping import imported, layers, wrapper_name
from agents.errors import UsageError
from agents.fitted.estimate import any_action, estimate
from agents.games.opponents import RANDOM
from agents.runs.environment_keys import record_environment
from agents.runs.recall import recall, saved_environment
from agents.saved_policy import load_policy
from agents.system.seeding import Stream, generator

log = logging.getLogger("agents")


def evaluate_policy(
    source: Any,
    env: Any = None,
    *,
    episodes: int = 10,
    seed: int = 0,
    stochastic: bool = False,
    max_steps: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    env_wrappers: Sequence[Any] | None = None,
    video: PathLike | None = None,
    cfg: Mapping[str, Any] | None = None,
    opponent: Any = None,
    **unknown: Any,
) -> Result:
    """Play an agent, a loaded policy, a model's or run's folder, or `f(observation) -> action`.

    `env` is anything that the key `environment` takes, or an agent for its evaluation environment.
    By default it is that of the source, which also keeps its arguments and wrappers if it is named.
    `env_kwargs` are laid over that environment's own, and
    `env_wrappers` replace its own. One seed gives every source the same episodes. In a game,
    `opponent` takes the place of the run's `opponents`.
    """
    for name in unknown:
        raise UsageError(
            f"evaluate_policy takes no {name}. It takes episodes, seed and stochastic."
        )
    Rule(whole(1, MOST), "", optional=False, scheduled=False).check("episodes", episodes)
    Rule(whole(), "", optional=False, scheduled=False).check("seed", seed)
    Rule(whole(1), "", optional=True, scheduled=False).check("max_steps", max_steps)
    player, cfg = Player.of(source, cfg), cfg or {}
    kwargs = _checked("env_kwargs", env_kwargs or {})
    named = {f"env_kwargs.{name}": value for name, value in kwargs.items()}
    if has_wrappers := env_wrappers is not None:
        named["env_wrappers"] = _checked("env_wrappers", env_wrappers)
    host = Player.of(env) if _is_agent(env) else player
    if env is None or host is not player:
        place = host.environment(named, cfg)
    elif player.was_trained_on(_checked("environment", env)):
        place = player.environment(named | {"environment": env}, cfg)
    else:
        base = EnvSource(env, info_aggregates=player.info_aggregates)
        place = replace(_with(base, named), action_mask=cfg.get("action_mask", False))
    if opponent is not None:
        place = replace(place, opponents=_checked("opponents", opponent))
    limits = {"max_steps": max_steps, "time_limit": host.max_episode_steps}
    limits["cost_limit"] = first_cost_limit([player, host], cfg)
    return player.score(place, int(episodes), int(seed), stochastic, video, has_wrappers, **limits)


@dataclass(frozen=True)
class Player:
    """A policy or a controller, and what is known of its training."""

    act: Any
    description: Description | None = None
    origin: Path | EnvSource | None = None

    @classmethod
    def of(cls, source: Any, cfg: Mapping[str, Any] | None = None) -> "Player":
        if _is_agent(source):
            policy = source.policy()
            return cls(policy, source.snapshot().description, policy.origin)
        if isinstance(source, str | os.PathLike):
            source = load_policy(find_model(source), cfg)
        if isinstance(source, Policy):  # a copy plays, so that the caller's episode can go on
            is_saved = isinstance(source.origin, Path) and source.origin.exists()
            description = read_description(source.origin) if is_saved else None
            return cls(copy.copy(source), description, source.origin)
        if not callable(source) or isinstance(source, type):
            raise UsageError(
                f"{source!r} cannot be evaluated. Give an agent, a policy, a folder, or a "
                "function f(observation) -> action."
            )
        return cls(source)

    @property
    def max_episode_steps(self) -> int | None:
        return getattr(self.description or self.act, "max_episode_steps", None)

    @property
    def info_aggregates(self) -> dict[str, str]:
        return self.description.env_keys.get("info_aggregates", {}) if self.description else {}

    @property
    def action_mask(self) -> Any:
        """Where it finds its mask on an environment that does not say."""
        if isinstance(self.origin, EnvSource):
            return self.origin.action_mask
        if self.description and isinstance(self.origin, Path):
            recorded = {"action_mask": self.description.env_keys.get("action_mask", False)}
            return recall(recorded, {}, self.origin)["action_mask"]
        return getattr(self.act, "needs_mask", False) or takes_mask(self.act, always=True)

    def cost_limit(self, cfg: Mapping[str, Any]) -> Any:
        """Its own at its step. That of `cfg` if it has none, or if its own is code."""
        step = self.description.step if self.description else 0
        saved = self.description.config if self.description else {}
        total = max(saved.get("total_steps", 1), saved.get("planned_steps") or 0)
        own = limit_at(saved.get("cost_limit"), step, total)
        if "cost_limit" in cfg and (own is None or None in by_name(own).values()):
            given = COST_LIMIT.check("cost_limit", cfg["cost_limit"])
            return COST_LIMIT.at("cost_limit", given, step, total)
        return own

    def was_trained_on(self, env: Any) -> bool:
        of = self.description
        name = of.environment if of else getattr(self.origin, "name", "")
        return not is_object(env) and "<" not in name and EnvSource(env).name == name

    def environment(self, named: dict[str, Any], cfg: Mapping[str, Any]) -> EnvSource:
        """That of its evaluation, with the keys in `named` on top."""
        if isinstance(self.origin, EnvSource):
            return _with(self.origin, named)
        if self.origin is None and "environment" not in cfg:
            raise UsageError("Say what to play on: env= in Python, or --env on the command line.")
        return EnvSource.of(saved_environment(self.origin, cfg, named, evaluation=True))

    def score(
        self,
        place: EnvSource,
        episodes: int,
        seed: int,
        stochastic: bool,
        video: PathLike | None,
        has_chosen_wrappers: bool,
        **limits: Any,
    ) -> Result:
        """`limits` are `play`'s `max_steps`, `time_limit` and `cost_limit`."""
        place = replace(place, action_mask=place.action_mask or self.action_mask)
        place = with_opponents(place)
        if place.is_object and is_in_use(place.environment):
            raise UsageError(
                "An agent is in the middle of an episode on this very object. Pass another as "
                "env=, or close() the agent first."
            )
        rng = generator(seed, Stream.EXPLORATION) if stochastic else None
        with _opened(place, video) as (env, camera):
            self.check_fits(env, place, has_chosen_wrappers)
            is_policy = isinstance(self.act, Policy)
            space = any_action(env.action_space) if is_fitted(place.name) else env.action_space
            if isinstance(env, Table):
                check_opponents(env, place.opponents, takes_turns=env.competes)
            elif place.opponents != RANDOM:
                raise UsageError(
                    f"An opponent is for PettingZoo games, and {place.name} has one player."
                )
            act = self.act if is_policy or isinstance(env, Table) else Controller(self.act, space)
            result = play(act, place, env, episodes, seed, rng=rng, camera=camera, **limits)
        of = self.description
        if is_fitted(place.name):
            return replace(result, is_fitted=True, estimate=self._estimate(place, seed, limits))
        if of and not (stochastic or limits["max_steps"]) and _is_same(of, place):
            for remark in noise_remark(result.returns, of.training_score):
                log.warning(remark)
        return result

    def _estimate(self, place: EnvSource, seed: int, limits: dict[str, Any]) -> Any:
        """The judges play the bare simulator, so under wrappers they have nothing to say."""
        if place.wrappers:
            return None
        return estimate(
            copy.copy(self.act) if isinstance(self.act, Policy) else self.act,
            folder_of(place.name),
            seed,
            limits["cost_limit"],
        )

    def check_fits(self, env: Any, place: EnvSource, has_chosen_wrappers: bool) -> None:
        """A user who names the wrappers may well have them in another form."""
        if not isinstance(self.act, Policy):
            return
        who = self.origin if isinstance(self.origin, Path) else "The policy"
        seen, taken, own = env.observation_space, env.action_space, self.act.action_space
        if is_fitted(place.name) and type(own) is type(taken) and own.shape == taken.shape:
            taken = own  # whatever passes the log's bounds counts as outside it
        if self.description:
            self.description.check_spaces(seen, taken, who)
        elif fault := space_fault(self.act.description, seen, taken):
            raise UsageError(f"{who} was trained on {fault}. Play it on its own environment.")
        named = [wrapper for wrapper, _ in place.wrappers]
        inside = map(type, layers(env.env if isinstance(env, VectorBatch) else env))
        present = {
            wrapper_name(x).rpartition(":")[2] for x in [*named, *map(imported, named), *inside]
        }
        for name in self.description.needs_wrappers if self.description else ():
            if name.rpartition(":")[2] in present:
                continue
            if not has_chosen_wrappers:
                raise UsageError(
                    f"The policy was trained under {name}, which this environment lacks. Name its "
                    "wrappers: env_wrappers=[...] in Python, or --wrapper. An empty list says "
                    "that it needs none."
                )
            log.warning(f"The policy was trained under {name}, and is played without it.")


def first_cost_limit(players: Sequence[Player], cfg: Mapping[str, Any]) -> Any:
    limits = (player.cost_limit(cfg) for player in players)
    return next((limit for limit in limits if limit is not None), None)


def _is_agent(source: Any) -> bool:
    """Without importing TensorFlow."""
    module = sys.modules.get("agents.agent")
    return module is not None and isinstance(source, module.Agent)


def _checked(name: str, value: Any) -> Any:
    return AgentConfig.rules()[name].check(name, value)


def _with(base: EnvSource, named: dict[str, Any]) -> EnvSource:
    keys = {"env_kwargs": base.kwargs, "env_wrappers": base.wrappers, "environment": None}
    changed = EnvSource.of(folded(keys | named))
    return replace(base, kwargs=changed.kwargs, wrappers=changed.wrappers)


def _is_same(trained: Description, place: EnvSource) -> bool:
    """Whether the scores of training were earned on this very task."""
    keys = {"environment": place.environment, "env_kwargs": place.kwargs}
    played = record_environment(keys | {"env_wrappers": place.wrappers})
    names = ("environment", "env_kwargs", "env_wrappers")
    is_same = all(played.get(name) == trained.env_keys.get(name) for name in names)
    is_same &= trained.config.get("self_play") is None  # a game's opponents may be others
    return is_same and not trained.config.get("env_schedules")


@contextlib.contextmanager
def _opened(source: EnvSource, video: PathLike | None) -> Iterator[tuple[Any, Camera | None]]:
    with source.make_for_video() if video else source.make() as env:
        if video is None:
            yield env, None
            return
        stride, fps = pace(env, MAX_FPS)
        with video_file(Path(video).expanduser(), fps) as take:
            yield env, Camera(take, stride)
