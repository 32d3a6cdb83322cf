"""Where a new run's weights come from: fresh, a saved model, or a clone."""

import dataclasses
import logging
import math
import sys
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import tensorflow as tf

from agents.deploy.description import Description, read_description
from agents.deploy.folder import PathLike, find_model
from agents.deploy.loading import load_into
from agents.errors import UsageError
from agents.imitation.cloning import CLONE_STD, Cloning
from agents.imitation.source_scores import SCORES, first_scores
from agents.imitation.sources import open_source, saved_policy
from agents.learner import Learner, Origin
from agents.safety.safe_start import imitate
from agents.system.seeding import Stream, derive_seed, seeded
from agents.training.run import Run

log = logging.getLogger("agents")


def set_first_weights(learner: Learner, run: Run, given: Collection[str]) -> None:
    """`given` has the keys that the user has set, which win over a model's or a clone's values."""
    config = learner.config
    with tf.device(learner.device):
        if config.model_load_path_prefix:
            _start_from_model(learner, config.model_load_path_prefix, given)
        elif config.demonstrations is not None:
            _start_from_clone(learner, run, given)
        elif hasattr(config, "safe_start"):
            _start_safely(learner, run, config.safe_start)


def load_model(learner: Learner, path: PathLike) -> Description | None:
    folder, before, normalizer = find_model(path), learner.get_weights(), learner.normalizer
    own = (learner.describe_policy(), learner.saved_networks(), normalizer)
    was_on, any_bounds = normalizer.norm_obs, learner.config.allow_new_action_bounds
    try:
        with tf.device(learner.device):
            model = load_into(folder, *own, learner.log_std_stateless, any_bounds)
    except UsageError:
        learner.set_weights(before)
        raise
    if normalizer.norm_obs != was_on:
        log.warning(
            f"Observations are {'not ' if was_on else ''}normalised from here on, "
            f"since the model in {folder} was trained that way."
        )
    learner.weights_replaced(Origin(model))
    return model


def _start_from_model(learner: Learner, path: str, given: Collection[str]) -> None:
    model, normalizer = load_model(learner, path), learner.normalizer
    learner.progress.step = learner.progress.previous_step = learner.config.first_step or 0
    loaded = {
        "clip_observations": normalizer.clip_obs if math.isfinite(normalizer.clip_obs) else None,
        "num_stab_envnorm": normalizer.epsilon,
    }
    if model:  # its critic counts in that unit
        has_returns = normalizer.returns.count > 0
        loaded["normalize_rewards"] = model.config.get("normalize_rewards", has_returns)
    own = _own_keys(learner, loaded, given, "loaded model")
    config, normalizer.norm_reward = learner.config, learner.config.normalize_rewards
    changes = {"clip_obs": config.clip_observations or math.inf, "epsilon": config.num_stab_envnorm}
    normalizer.restore(normalizer.state() | changes | {"centers": config.center_rewards})
    _assign(learner, own)


def _start_from_clone(learner: Learner, run: Run, given: Collection[str]) -> None:
    teacher = open_source(learner.config.demonstrations, learner.task)
    if (log_std := learner.log_std_stateless).trainable and not learner.critic_takes_action:
        log_std.assign(np.full(log_std.shape, math.log(CLONE_STD)))
    own = _own_keys(learner, {}, given, "clone")
    _assign(learner, own)  # the clone explores with it
    if not run.quiet:
        print("Cloning the demonstrations, and fitting the critic.", file=sys.stderr)
    with seeded(derive_seed(learner.config.seed, Stream.WEIGHTS, 1)):
        learner.weights_replaced(Cloning(learner, run.source).clone(teacher))
        _assign(learner, own)
        scores = first_scores(teacher, learner.policy(), run.evaluation_source, learner.config)
    learner.progress.notes[SCORES], run.has_unsaved_clone = scores, True


def _start_safely(learner: Learner, run: Run, start: Any) -> None:
    """`safe_start`: a model of this very kind is loaded, and anything else imitated."""
    actions = learner.actions
    if isinstance(start, str):
        if read_description(folder := find_model(start)).algorithm == learner.algorithm:
            with suppress(UsageError):  # it has other layers
                load_model(learner, folder)
                return
        start = saved_policy(folder, learner.task)
    elif start is None and learner.config.actor_model:  # the default actor starts near zero
        middle = actions.to_env(np.zeros((1, actions.action_size), np.float32))[0]
        start = lambda observation: middle  # noqa: E731
    if start is not None:
        noise = learner.exploration(learner.config.settings_at(0)).scale
        imitate(start, Cloning(learner, run.source), actions, noise, learner.update_rng())


def _own_keys(
    learner: Learner, loaded: dict[str, Any], given: Collection[str], owner: str
) -> dict[str, Any]:
    """The user's values among these keys. For the others, the config takes the loaded ones."""
    config, firsts = learner.config, learner.initial_values()
    loaded = loaded | dict.fromkeys(firsts)
    own = {name: getattr(config, name) for name in loaded if name in given}
    own = {name: x for name, x in own.items() if not (name in firsts and x is None)}
    for name in [name for name in own if own[name] != loaded[name]]:
        keep = "Set it to None" if name in firsts else "Leave it out"
        log.warning(f"{name}={own[name]} replaces the {owner}'s. {keep} to keep that.")
    learner.config = dataclasses.replace(config, **loaded | own)
    return own


def _assign(learner: Learner, own: dict[str, Any]) -> None:
    for name, assign in learner.initial_values().items():
        if name in own:
            assign(own[name])
