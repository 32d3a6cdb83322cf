"""Acting, as collectors and saved policies do it: (observation, memory, noise) ↦ (action, memory).

The *memory* is whatever one step of an episode hands to the next. It starts each episode at zero.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from agents.acting.actions import ActionLayout
from agents.envs.normalizer import Scaling
from agents.envs.observations import Parts

Network = Callable[[Parts], np.ndarray]


@dataclass(frozen=True)
class Exploration:
    """How the actions of a rollout stray from the deterministic ones."""

    std: Any  # of Gaussian heads: a number, or one for each dimension
    memory: float = 0.0  # the share of the last step's noise that is kept within an episode
    uniform: bool = False  # ignore the actor, and act uniformly at random


def blank_memory(actions: ActionLayout, count: int) -> np.ndarray:
    return np.zeros((count, actions.width), np.float32)


@dataclass(frozen=True)
class Behaviour:
    """A policy with its exploration. It can be sent to a worker."""

    actions: ActionLayout
    scaling: Scaling
    exploration: Exploration
    network: Any = None  # a `Network`; a compiled rollout has the actor inside

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """The noise for `count` actions."""
        if self.exploration.uniform:
            return self.actions.draw_uniform(rng, count)
        return self.actions.draw_noise(rng, count, self.exploration.std)

    def act(self, parts: Parts, memory: np.ndarray, noise: Any) -> tuple[np.ndarray, np.ndarray]:
        """For a batch of raw observations. A noise of None gives the deterministic action."""
        if noise is not None:
            if self.exploration.uniform:
                return self.actions.standard.choose(noise), memory
            if self.exploration.memory:
                noise = memory = noise + np.float32(self.exploration.memory) * memory
        return self.actions.choose(self.network(self.scaling(parts)), noise), memory

    def graph_arguments(self) -> tuple[np.ndarray, np.ndarray]:
        """What `acting_in_graph` needs of this rollout, for observations of one part."""
        shares = [self.exploration.memory, not self.exploration.uniform]
        return np.array(np.broadcast_arrays(*self.scaling.parts[0])), np.array(shares, np.float32)


def acting_in_graph(actions: ActionLayout, network: Any, arguments: Any) -> Callable[..., Any]:
    """`Behaviour.act` in TensorFlow."""
    import tensorflow as tf

    (center, scale, limit), (kept, actor_share) = map(tf.unstack, arguments)

    def act(parts: Any, memory: Any, noise: Any) -> tuple[Any, Any]:
        scaled = tf.clip_by_value((tf.cast(parts[0], center.dtype) - center) * scale, -limit, limit)
        scores = network([tf.cast(scaled, tf.float32)])
        noise += actor_share * kept * memory
        action = actions.choose_in_graph(actor_share * scores, noise)
        if actions.standard is not actions:  # standard heads are uniform once their scores are 0
            action = tf.where(actor_share > 0, action, actions.standard.choose_in_graph(noise))
        return action, actor_share * noise

    return act
