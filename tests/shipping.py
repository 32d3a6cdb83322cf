"""Agents that stand in for trained ones, and ways to play them."""

import subprocess
import sys

import numpy as np

from agents.spaces.frames import Frames
from tests.probes import AnySpaces
from tests.small import small


def seasoned(algorithm="ppo", spaces=None, **keys):
    """An agent with large random weights, and moments that make its clipping and scaling count."""
    if spaces:
        keys["environment"] = lambda: AnySpaces(*spaces)
    agent = small(algorithm, **{"normalize_observations": True, "clip_observations": 2, **keys})
    rng = np.random.default_rng(0)
    for weight in agent.actor.trainable_weights:
        fan_in = np.prod(weight.shape[:-1]) if weight.ndim > 1 else 10
        weight.assign(rng.normal(0, fan_in**-0.5, weight.shape))
    frames = Frames(agent.observations)
    seen = [frames.encode(x) for x in samples(agent.observations.space, 50, seed=1)]
    parts = [np.stack(part) for part in zip(*seen, strict=True)]
    # A narrower stream than the space's, so that its samples reach beyond the clip range.
    agent.normalizer.update_observations([0.5 * parts[0].astype(float) + 0.25, *parts[1:]])
    return agent


def samples(space, count, seed=0):
    space.seed(seed)
    return [space.sample() for _ in range(count)]


def episode_return(act, env, seed):
    observation, total, ended = env.reset(seed=seed)[0], 0.0, False
    while not ended:
        observation, reward, terminated, truncated, _ = env.step(act(observation))
        total, ended = total + float(reward), terminated or truncated
    return total


def python_without(modules, source, *arguments):
    """Run a script in a new process in which importing those modules fails."""
    block = f"import sys; sys.modules.update(dict.fromkeys({modules!r}))\n"
    command = [sys.executable, "-c", block + source, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)
