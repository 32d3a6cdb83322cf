"""A first look at a run's environment, which settles how its copies are made and read."""

import dataclasses
import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import FrameStackObservation

from agents.acting.actions import ActionLayout
from agents.acting.heads import Head
from agents.config import AgentConfig
from agents.config.environment import is_object
from agents.config.limits import Names
from agents.envs.checked import check_reports_cost
from agents.envs.compiled import CompiledEnv
from agents.envs.masks import METHOD, offered_mask
from agents.envs.reseeding import takes_plain_resets
from agents.envs.source import EnvSource
from agents.envs.vector import reset_mode, set_vector_attributes, vector_of
from agents.envs.vector_masks import has_method
from agents.envs.wrapping import layers, set_attributes
from agents.errors import UsageError
from agents.spaces.nested import describe, mismatch
from agents.spaces.observations import ObservationLayout
from agents.system.seeding import seeded

log = logging.getLogger("agents")

Config = TypeVar("Config", bound=AgentConfig)


@dataclass(frozen=True)
class EnvSetup:
    """What is the same for all of a run's environments."""

    source: EnvSource
    observations: ObservationLayout
    actions: ActionLayout
    seed: int
    num_envs: int
    random_start_actions: int = 0
    render: bool = False
    reseed_interval: int = 1
    needs_cost: bool = False
    is_vector: bool = False
    memory_width: int = 0
    may_offer_mask: bool = False
    needs_next_mask: bool = False
    stacked_frames: int = 1  # in each image, by `frame_stack` or by a wrapper
    cost_names: Names = ()


def inspect_environment(
    config: Config,
    given: Collection[str],
    heads: Sequence[type[Head]],
    check_actions: Callable[[ActionLayout], None],
    needs_cost: bool,
) -> tuple[Config, EnvSetup, CompiledEnv | None]:
    """The config as the environment allows it, the setup, and the compiled form if there is one.

    `given` has the keys that the user has set.
    """
    source = EnvSource.of(vars(config))
    with source.make() as env:
        vector = vector_of(env)
        config = _for_vector(config, given, vector) if vector is not None else config
        config = _for_object(config, given, vector is not None) if source.is_object else config
        observations = ObservationLayout(
            env.observation_space, config.joins_frames, config.frame_stack
        )
        actions = ActionLayout(env.action_space, config.scale_actions, heads)
        check_actions(actions)
        compiled = _with_schedules(config, env, source.compiled_form(env))
        # A trial reset would move an object on, so its `info` is looked at when training starts.
        is_single_object = source.is_object and vector is None
        may_offer = hasattr(config, "action_mask") and actions.mask_size and not source.action_mask
        if may_offer and (place := mask_on_offer(env, not (compiled or is_single_object))):
            may_offer = False
            point_out_mask(source, place)
        if source.action_mask and len(actions.choice_scores) != actions.mask_size:
            raise UsageError("action_mask needs a head with one score for each option.")
        if needs_cost:
            check_reports_cost(env, actions, source.name, config.cost_names)
        copy = getattr(vector.unwrapped, "envs", [env])[0] if vector is not None else env
        stacks = (x.stack_size for x in layers(copy) if isinstance(x, FrameStackObservation))
        stacked_by_wrapper = next(stacks, 1)
        # Trial resets would move an object on, before training has seen it.
        interval = 1 if compiled or source.is_object or vector else config.reseed_interval or 16
        if interval > 1 and not takes_plain_resets(env, observations.frame):
            interval = 1
    _check_evaluation(config, observations, actions)
    keys = (config.seed, config.num_envs, config.random_start_actions, config.render, interval)
    setup = EnvSetup(
        source,
        observations,
        actions,
        *keys,
        needs_cost,
        vector is not None,
        config.memory_width,
        bool(may_offer and is_single_object),
        bool(config.has_replay and source.action_mask),
        config.frame_stack if config.frame_stack > 1 else stacked_by_wrapper,
        config.cost_names,
    )
    return config, setup, compiled


def point_out_mask(source: EnvSource, place: str) -> None:
    log.warning(f"{source.name} offers a mask in {place}. To obey it, set action_mask=True.")


@seeded(0)
def mask_on_offer(env: Any, plays: bool = True) -> str | None:
    """Where the environment has a mask, if it has one. `plays` allows a reset."""
    info = {}
    with suppress(Exception):  # training reports a real fault, with its place
        info = dict(env.reset(seed=0)[1]) if plays else {}
    vector = vector_of(env)
    return offered_mask(env, info) or (f"{METHOD}()" if vector and has_method(vector) else None)


def _for_vector(config: Config, given: Collection[str], vector: Any) -> Config:
    reasons = {
        "workers": "It steps its copies by itself. AsyncVectorEnv does so in processes.",
        "random_start_actions": "Its copies cannot step one at a time. Wrap each copy instead.",
        "render": "Set video_interval instead.",
    }
    if reset_mode(vector) is not AutoresetMode.DISABLED:
        reasons["clip_eplength"] = "This one resets by itself. Give it a time limit of its own."
    for name, reason in reasons.items():
        if getattr(config, name):
            raise UsageError(f"{name} does not work with a vector environment. {reason}")
    if "num_envs" in given and config.num_envs != vector.num_envs:
        raise UsageError(
            f"num_envs is {config.num_envs}, but the vector environment has {vector.num_envs} "
            f"copies. Set num_envs={vector.num_envs}, or leave it out."
        )
    return dataclasses.replace(config, num_envs=int(vector.num_envs))


def _for_object(config: Config, given: Collection[str], is_vector: bool) -> Config:
    other = config.eval_environment
    if is_object(other) and other.unwrapped is config.environment.unwrapped:
        raise UsageError(
            "eval_environment is the very object that trains, and evaluating would break into "
            "its episodes. Build a second one."
        )
    copies = {"workers": config.workers, "num_envs": config.num_envs > 1 and not is_vector}
    if other is None:
        names = ("eval_interval", "video_interval", "eval_env_kwargs")
        copies |= {name: getattr(config, name) for name in names}
    for name in filter(copies.get, copies):
        fix = "pass an id, a class or a function as environment"
        fix = fix if name in ("workers", "num_envs") else f"set eval_environment, or {fix}"
        if name in given:
            raise UsageError(
                f"{name} needs another copy of the environment, which is a single object. "
                f"Leave {name} out, or {fix}."
            )
        log.warning(f"Evaluation is left out, since the environment is a single object: {fix}.")
        left_out: dict[str, Any] = {name: None}
        config = dataclasses.replace(config, **left_out)
    return config


def _with_schedules(config: AgentConfig, env: Any, compiled: CompiledEnv | None) -> Any:
    """Try `env_schedules`. Gives the compiled form if training can still use it."""
    if not config.env_schedules:
        return compiled
    if hasattr(env.unwrapped, "compiled") and not config.env_wrappers:
        raise UsageError(
            "env_schedules does not work with a compiled environment, whose attributes are fixed "
            "when it is traced. Use a Gymnasium form of it."
        )
    apply_schedules(env, config.attributes_at(0))
    return None


def apply_schedules(env: Any, attributes: dict[str, Any]) -> None:
    if (vector := vector_of(env)) is not None:
        set_vector_attributes(vector, attributes)
    else:
        set_attributes(env, attributes)


def _check_evaluation(
    config: AgentConfig, observations: ObservationLayout, actions: ActionLayout
) -> None:
    if config.eval_environment is None and not config.eval_env_kwargs:
        return
    name = "eval_env_kwargs" if config.eval_environment is None else "eval_environment"
    try:
        with EnvSource.of(vars(config), evaluation=True).make() as env:
            spaces = {"observation": env.observation_space, "action": env.action_space}
    except UsageError as error:
        error.add_note(f"This is the environment of evaluation, by {name}.")
        raise
    for role, own in (("observation", observations.space), ("action", actions.space)):
        if fault := mismatch(role, describe(own), spaces[role]):
            raise UsageError(f"{name} does not fit: training has {fault}. They must be the same.")
