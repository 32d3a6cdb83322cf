"""A first look at a run's environment, which settles its task and how its copies are made."""

import dataclasses
import logging
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium import wrappers

from agents.acting.actions import ActionLayout
from agents.callbacks.tracker_clients import check_installed
from agents.collect.setup import EnvSetup
from agents.config import AgentConfig, OnPolicyConfig
from agents.config.environment import is_object
from agents.deploy.description import DESCRIPTION_FILE, read_description, task_fault
from agents.deploy.folder import find_model
from agents.deploy.rivals import with_opponents
from agents.envs.batch import EnvBatch
from agents.envs.checked import blaming, cost_in, no_cost
from agents.envs.compiled import CompiledEnv
from agents.envs.fitted.simulator import FittedEnv
from agents.envs.normalize_wrapper import NormalizeWrapper
from agents.envs.resumable import Resets
from agents.envs.source import EnvSource
from agents.envs.table import STATE, Table
from agents.envs.vector import VectorBatch
from agents.envs.vector_kinds import all_copies_have
from agents.envs.wrapping import layers
from agents.errors import UsageError
from agents.runs.recall import network_keys
from agents.runs.trust import trust_keys
from agents.spaces.masks import MaskForm, key_of
from agents.spaces.nested import leaves, lies_within
from agents.spaces.observations import ObservationLayout
from agents.spaces.sets import Sets, sequences
from agents.spaces.task import Task
from agents.training.choices import Choices
from agents.training.facts import TaskFacts
from agents.training.seating import check_no_seats, seating_of
from agents.training.sizes import check_fits_memory

if TYPE_CHECKING:  # agents.check has no TensorFlow
    from agents.learner import Learner

log = logging.getLogger("agents")


class Inspection(NamedTuple):
    config: AgentConfig  # as the environment allows it, with the defaults that follow from it
    setup: EnvSetup
    compiled: CompiledEnv | None
    choices: Choices


def inspect_run(kind: "type[Learner]", config: AgentConfig, given: Mapping[str, Any]) -> Inspection:
    """`given` has the keys that the user has set. All that can be refused early is refused here."""
    source, settled = with_opponents(EnvSource.of(vars(config))), config.settled(given)
    if config.model_load_path_prefix:
        of_model = network_keys(config.model_load_path_prefix, type(config))
        config = dataclasses.replace(config, **{k: of_model[k] for k in of_model.keys() - settled})
        settled |= of_model.keys()
    with source.make() as env:
        is_batch = isinstance(env, EnvBatch)
        config = _for_batch(config, given, env) if is_batch else config
        config = (
            _for_object(config, given, is_batch or isinstance(env, Table))
            if source.is_object
            else config
        )
        seating, chosen = None, dict[str, Any]()
        if isinstance(env, Table):
            seating, chosen = seating_of(config, settled, source, env)
            config, settled = (
                dataclasses.replace(config, **chosen),
                settled | {*chosen, "num_envs"},
            )
            source = dataclasses.replace(source, action_mask=getattr(config, "action_mask", False))
        else:
            check_no_seats(config, source.name)
        _check_not_normalized(env)
        if isinstance(fitted := env.unwrapped, FittedEnv) and "frame_stack" not in settled:
            config = dataclasses.replace(config, frame_stack=fitted.about.lags + 1)
        logged = _logged_actions(config, env)
        actions = ActionLayout(
            env.action_space if logged is None else logged, config.scale_actions, kind.action_heads
        )
        kind.check_actions(actions)
        if source.action_mask and MaskForm(actions.space) and not actions.takes_masks:
            raise UsageError("action_mask needs a head with one score for each option.")
        most = _max_action_change(config, actions)
        previous = actions.action_size if most or config.action_change_penalty else 0
        frames = (config.joins_frames, config.frame_stack)
        masks = (bool(source.action_mask), key_of(source.action_mask))
        keys = vars(config) | {"mask_key": masks[1], "fixes_rows": config.has_own_actor}
        space, sets = declared_sets(env, keys)
        if sets and "activation" not in settled:  # tanh blurs the small differences between items
            config, chosen["activation"] = dataclasses.replace(config, activation="relu"), "relu"
        hidden = config.critic_only if "critic_only" in config.rules() else ()
        observations = ObservationLayout(space, *frames, previous, hidden, sets)
        task = Task(
            observations,
            actions,
            *masks,
            max_action_change=most,
            has_logged_bounds=logged is not None,
        )
        batch: Any = None if seating else source.as_batch(env, task)
        compiled = source.compiled_form(env)
        task = dataclasses.replace(task, needs_cost=kind.needs_cost, cost_names=config.cost_names)
        if config.env_schedules:
            if compiled and hasattr(env.unwrapped, "compiled"):
                raise UsageError(
                    "env_schedules does not work with a compiled environment, whose attributes are "
                    "fixed when it is traced. Use a Gymnasium form of it."
                )
            batch.set_attributes(config.attributes_at(0))
            compiled = None
        if kind.needs_cost:
            if "cost" not in (info := first_info(batch, source.name)):
                raise UsageError(
                    f"The environment {source.name} reports {no_cost(task.cost_names)}"
                )
            cost_in(info, True, task.cost_names)
        stacks = (
            x.stack_size for x in _wrappers(env) if isinstance(x, wrappers.FrameStackObservation)
        )
        stacked = config.frame_stack if config.frame_stack > 1 else next(stacks, 1)
        time_limit = _time_limit(env)
    _check_evaluation(config, task)
    check_installed(config.trackers)
    trust_keys(vars(config))
    resets = Resets(config.seed, config.reseed_interval, config.random_start_actions)
    how = (config.num_envs, is_batch, config.render, config.has_replay, stacked)
    setup = EnvSetup(source, task, resets, *how, seating=seating)
    facts = TaskFacts(config, setup, time_limit)
    choices = Choices(facts, settled | {"num_envs"} if is_batch or source.is_object else settled)
    choices.values |= chosen
    config = choices.applied(config)
    if (
        isinstance(config, OnPolicyConfig)
        and given.get("rollout", config.rollout) != config.rollout
    ):
        log.warning(f"rollout is raised to {config.rollout}, the next multiple of num_envs.")
    check_fits_memory(config, task.observations, actions.score_size)
    setup = dataclasses.replace(setup, num_envs=config.num_envs)
    return Inspection(config, setup, compiled, choices)


def declared_sets(env: Any, keys: Mapping[str, Any]) -> tuple[Any, Sets]:
    """The padded form of the observation space, and its sets."""
    if isinstance(env, VectorBatch) and any(sequences(env.observation_space)):
        raise UsageError(
            "A Sequence does not work in a vector environment. Give one environment, and num_envs."
        )
    has_state = isinstance(env, Table) and env.has_state and STATE in keys.get("critic_only", ())
    space, sets = Sets.declared(
        env.space_with_state() if has_state else env.observation_space, keys
    )
    sets.check_choice(space, env.action_space)
    return space, sets


def _logged_actions(config: AgentConfig, env: Any) -> Any:
    """A log's action space, if it is this task's. A policy from a log keeps it on the plant."""
    if isinstance(env.unwrapped, FittedEnv):
        return env.action_space
    path = config.model_load_path_prefix
    if (
        not (path and (find_model(path) / DESCRIPTION_FILE).exists())
        or config.allow_new_action_bounds
    ):
        return None
    task = read_description(find_model(path)).policy.task
    is_kept = task.has_logged_bounds and lies_within(task.actions.space, env.action_space)
    return task.actions.space if is_kept else None


def _max_action_change(config: AgentConfig, actions: ActionLayout) -> tuple[float, ...]:
    """For each dimension, or nothing."""
    kinds = {leaf.dtype.kind for _, leaf in leaves(actions.space, "action")}
    for name in ("max_action_change", "action_change_penalty"):
        if getattr(config, name) and kinds != {"f"}:
            raise UsageError(f"{name} needs continuous actions, and {actions.space} is discrete.")
    most = config.max_action_change or ()
    if isinstance(most, tuple) and len(most) not in (0, actions.action_size):
        raise UsageError(
            f"max_action_change has {len(most)} values, and the actions {actions.action_size}. "
            "Give one number, or one for each dimension."
        )
    return most if isinstance(most, tuple) else (most,) * actions.action_size


def first_info(batch: EnvBatch, name: str) -> Any:
    """That of one step in the middle of the action space."""
    task = batch.task
    with blaming(lambda _: f"The environment {name} failed at its first step"):
        batch.reset(range(batch.num_envs))
        draws = np.zeros((batch.num_envs, task.actions.width), np.float32)
        actions = task.actions.uniform(draws, batch.allowed() if task.is_masked else None)
        return batch.step(actions).info[0]


def _wrappers(env: Any) -> list[Any]:
    """A vector environment's are followed by those of its first copy, if that is at hand."""
    if not isinstance(env, VectorBatch):
        return list(layers(env))
    copies = getattr(env.env.unwrapped, "envs", ())
    return [*layers(env.env), *(layers(copies[0]) if copies else ())]


def _time_limit(env: Any) -> int | None:
    """The least that is declared."""
    specs = [getattr(each, "spec", None) for each in (env, *_wrappers(env))]
    limits = [getattr(spec, "max_episode_steps", None) for spec in specs]
    limits += [x._max_episode_steps for x in _wrappers(env) if isinstance(x, wrappers.TimeLimit)]
    return min((x for x in limits if x and x > 0), default=None)


def _check_not_normalized(env: Any) -> None:
    """Such a wrapper's statistics would be neither saved nor shared with evaluation."""
    kinds = {"NormalizeObservation": "obs_rms", "NormalizeReward": "return_rms"}
    theirs = tuple(getattr(home, name) for home in (wrappers, wrappers.vector) for name in kinds)
    moving = [
        type(x).__name__
        for x in _wrappers(env)
        if (isinstance(x, theirs) and x.update_running_mean)
        or (isinstance(x, NormalizeWrapper) and x.training)
    ]
    if isinstance(env, VectorBatch) and not hasattr(env.env.unwrapped, "envs"):
        kinds["NormalizeWrapper"] = "unnormalize_obs"
        moving += [name for name, mark in kinds.items() if all_copies_have(env.env, mark)]
    for name in moving:
        raise UsageError(
            f"Under {name}, scores would be false or the saved policy useless. Leave that wrapper "
            "out: agents normalise observations and rewards themselves, inside the policy."
        )


def _for_batch(config: AgentConfig, given: Collection[str], batch: EnvBatch) -> AgentConfig:
    reasons = {
        "workers": "It steps its copies by itself. AsyncVectorEnv does so in processes.",
        "random_start_actions": "Its copies cannot step one at a time. Wrap each copy instead.",
        "render": "Set video_interval instead.",
    }
    if not batch.can_cut:
        reasons["clip_eplength"] = "This one resets by itself. Give it a time limit of its own."
    for name, reason in reasons.items():
        if getattr(config, name):
            raise UsageError(f"{name} does not work with a vector environment. {reason}")
    if "num_envs" in given and config.num_envs != batch.num_envs:
        raise UsageError(
            f"num_envs is {config.num_envs}, but the vector environment has {batch.num_envs} "
            f"copies. Set num_envs={batch.num_envs}, or leave it out."
        )
    return dataclasses.replace(config, num_envs=batch.num_envs)


def _for_object(config: AgentConfig, given: Collection[str], is_batch: bool) -> AgentConfig:
    other = config.eval_environment
    if is_object(other) and other.unwrapped is config.environment.unwrapped:
        raise UsageError(
            "eval_environment is the very object that trains, and evaluating would break into "
            "its episodes. Build a second one."
        )
    copies = {"workers": config.workers, "num_envs": config.num_envs > 1 and not is_batch}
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


def _check_evaluation(config: AgentConfig, task: Task) -> None:
    if config.eval_environment is None and not config.eval_env_kwargs:
        return
    name = "eval_env_kwargs" if config.eval_environment is None else "eval_environment"
    try:
        with EnvSource.of(vars(config), evaluation=True).make() as env:
            spaces = (env.observation_space, env.action_space)
    except UsageError as error:
        error.add_note(f"This is the environment of evaluation, by {name}.")
        raise
    if fault := task_fault(task.shown, *spaces):
        raise UsageError(f"{name} does not fit: training has {fault}. They must be the same.")
