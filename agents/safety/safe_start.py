"""A deterministic actor's first weights, fitted to a controller."""

import os
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from agents.acting.actions import ActionLayout
from agents.acting.policy import Policy
from agents.compiler.loops import repeat
from agents.compiler.program import Program
from agents.config import AgentConfig
from agents.config.keys import Kind
from agents.envs.checked import checked_reset
from agents.envs.frames import Frames
from agents.envs.normalizer import Normalizer
from agents.envs.observations import Parts
from agents.errors import UsageError, summary
from agents.experience.env_setup import EnvSetup
from agents.maths.minibatches import gather
from agents.models.networks import forward
from agents.models.optimizer import adam, descend
from agents.seeding import Stream, generator

Controller = Callable[[Any], Any]

SHOWN_STEPS, _LONGEST_EPISODE = 10_000, 1000
_FIT_STEPS, _BATCHSIZE, _FIRST_RATE = 3000, 128, 3e-3
# A tanh reaches ±1 only with weights so large that it would never move again.
_REACH = 0.98

policy_source = Kind(
    "a saved model's folder, or a function f(observation) -> action",
    lambda value: isinstance(value, str | os.PathLike) or callable(value),
    lambda value: value if callable(value) else os.fspath(value),
)


def imitate(
    controller: Controller,
    actor: keras.Model,
    normalizer: Normalizer,
    setup: EnvSetup,
    config: AgentConfig,
    compiled: Callable[[Any], Program],
) -> None:
    """Make the actor act as the controller does, and start the moments from what it saw."""
    rng, settings = generator(config.seed, Stream.WEIGHTS, 1), config.settings_at(0)
    observations, actions = _demonstrate(controller, setup, settings, rng)
    normalizer.update_observations(observations)
    variables = actor.trainable_variables
    optimizer = adam(variables, config.adam_actor_epsilon)

    def fit(samples: Any, rows: tf.Tensor) -> Any:
        def step(index: tf.Tensor) -> dict[str, tf.Tensor]:
            (observation, action), _ = gather(samples, rows[index])
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(forward(actor, observation) - action))
            left = 1 - tf.cast(index, tf.float32) / _FIT_STEPS
            optimizer.learning_rate.assign(_FIRST_RATE * left)
            descend(optimizer, tape.gradient(loss, variables), variables, None)
            return {"loss": loss}

        return repeat(_FIT_STEPS, step)

    rows = rng.integers(len(actions), size=(_FIT_STEPS, _BATCHSIZE), dtype=np.int32)
    compiled(fit)((normalizer.scaling(observations), np.clip(actions, -_REACH, _REACH)), rows)


def _demonstrate(
    controller: Controller, setup: EnvSetup, settings: dict[str, float], rng: np.random.Generator
) -> tuple[Parts, np.ndarray]:
    """What the controller does, in the states that it reaches under the noise of training."""
    seen: list[Parts] = []
    chosen: list[np.ndarray] = []
    cap = int(settings.get("clip_eplength", _LONGEST_EPISODE))
    with setup.source.make() as env:
        while len(seen) < SHOWN_STEPS:
            observation = checked_reset(env, int(rng.integers(2**31)))
            frames = Frames(setup.observations)
            if isinstance(controller, Policy):
                controller.reset()
            for _ in range(cap):
                seen.append(tuple(map(np.array, frames.encode(observation))))
                chosen.append(_action_of(setup.actions, controller, observation))
                noisy = chosen[-1] + setup.actions.draw_noise(rng, 1, settings["noise_sigma"])
                observation, _, terminated, truncated, _ = env.step(setup.actions.to_env(noisy)[0])
                if terminated or truncated:
                    break
    return tuple(map(np.stack, zip(*seen, strict=True))), np.stack(chosen)


def _action_of(actions: ActionLayout, controller: Controller, observation: Any) -> np.ndarray:
    try:
        action = controller(observation)
        flat = actions.from_env(action)
        if np.size(action) not in (1, len(flat)) or not np.isfinite(flat).all():
            raise ValueError(f"it gave {action!r}")
    except Exception as error:
        raise UsageError(
            f"safe_start failed ({summary(error)}). It must take one observation, and return "
            f"one action of {actions.space}."
        ) from None
    return actions.clip(flat)
