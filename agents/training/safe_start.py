"""A deterministic actor's first weights, from a saved model or from the user's own controller."""

import contextlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from agents.config.keys import Kind
from agents.deploy.folder import find_model, read_description
from agents.deploy.policy import load_policy
from agents.envs.checked import checked_reset
from agents.envs.observations import Parts
from agents.errors import UsageError, summary
from agents.maths.minibatches import gather
from agents.maths.program import repeat
from agents.models.networks import forward
from agents.models.optimizer import adam, descend
from agents.seeding import Stream, generator

if TYPE_CHECKING:
    from agents.agent import Agent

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


def start_safely(agent: "Agent", source: str | Controller | None, noise: float) -> None:
    """Make the actor act as `source` does. None stands for outputs near zero."""
    if isinstance(source, str):
        folder = find_model(source)
        description = read_description(folder)
        description.check_spaces(agent.observations.space, agent.actions.space, folder)
        if description.algorithm == agent.algorithm:
            with contextlib.suppress(UsageError):  # other layers are fitted, like another agent's
                return agent.load_model(folder)
        source = load_policy(folder)
    elif source is None and agent.config.actor_model:  # the default actor starts near zero
        middle = agent.actions.to_env(np.zeros((1, agent.actions.action_size), np.float32))[0]
        source = lambda observation: middle  # noqa: E731
    if source is not None:
        rng = generator(agent.config.seed, Stream.WEIGHTS, 1)
        observations, actions = _demonstrate(agent, source, noise, rng)
        agent.normalizer.update_observations(observations)
        _imitate(agent, agent.normalizer.scaling(observations), actions, rng)


def _demonstrate(
    agent: "Agent", controller: Controller, noise: float, rng: np.random.Generator
) -> tuple[Parts, np.ndarray]:
    """What the controller does, in the states that it reaches under the noise of training."""
    seen: list[Parts] = []
    chosen: list[np.ndarray] = []
    cap = int(agent.config.settings_at(0).get("clip_eplength", _LONGEST_EPISODE))
    with agent.source.make() as env:
        while len(seen) < SHOWN_STEPS:
            observation = checked_reset(env, int(rng.integers(2**31)))
            for _ in range(cap):
                seen.append(tuple(map(np.array, agent.observations.encode(observation))))
                chosen.append(_action_of(agent, controller, observation))
                noisy = chosen[-1] + agent.actions.draw_noise(rng, 1, noise)
                observation, _, terminated, truncated, _ = env.step(agent.actions.to_env(noisy)[0])
                if terminated or truncated:
                    break
    return tuple(map(np.stack, zip(*seen, strict=True))), np.stack(chosen)


def _action_of(agent: "Agent", controller: Controller, observation: Any) -> np.ndarray:
    try:
        action = controller(observation)
        flat = agent.actions.from_env(action)
        if np.size(action) not in (1, len(flat)) or not np.isfinite(flat).all():
            raise ValueError(f"it gave {action!r}")
    except Exception as error:
        raise UsageError(
            f"safe_start failed ({summary(error)}). It must take one observation, and return "
            f"one action of {agent.actions.space}."
        ) from None
    return agent.actions.clip(flat)


def _imitate(agent: "Agent", inputs: Parts, actions: np.ndarray, rng: np.random.Generator) -> None:
    variables = agent.actor.trainable_variables
    with tf.device(agent.device):
        optimizer = adam(variables, agent.config.adam_actor_epsilon)

    def fit(samples: Any, rows: tf.Tensor) -> Any:
        def step(index: tf.Tensor) -> dict[str, tf.Tensor]:
            (observation, action), _ = gather(samples, rows[index])
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(forward(agent.actor, observation) - action))
            left = 1 - tf.cast(index, tf.float32) / _FIT_STEPS
            optimizer.learning_rate.assign(_FIRST_RATE * left)
            descend(optimizer, tape.gradient(loss, variables), variables, None)
            return {"loss": loss}

        return repeat(_FIT_STEPS, step)

    rows = rng.integers(len(actions), size=(_FIT_STEPS, _BATCHSIZE), dtype=np.int32)
    agent.program(fit)((inputs, np.clip(actions, -_REACH, _REACH)), rows)
