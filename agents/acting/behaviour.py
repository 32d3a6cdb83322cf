"""Acting, as collectors and policies do it: (observation, memory, noise, mask) ↦ (action, memory).

The *memory* is whatever one step of an episode hands to the next: a recurrent layer's state, or
noise that fades slowly. It starts each episode at zero.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from agents.acting.actions import ActionLayout
from agents.spaces.normalizer import Scaling
from agents.spaces.observations import Parts

# Parts ↦ scores. A recurrent one gets its memory as a last part, and gives the next after them.
Network = Callable[[Parts], np.ndarray]


@dataclass(frozen=True)
class Exploration:
    """How the actions of a rollout stray from the deterministic ones."""

    std: Any  # of Gaussian heads: a number, or one for each dimension
    memory: float = 0.0  # the share of the last step's noise that is kept within an episode
    uniform: bool = False  # ignore the actor, and act uniformly at random


def blank_memory(actions: ActionLayout, count: int, memory_width: int = 0) -> np.ndarray:
    return np.zeros((count, memory_width or actions.width), np.float32)


@dataclass(frozen=True)
class Behaviour:
    """A policy with its exploration. It can be sent to a worker."""

    actions: ActionLayout
    scaling: Scaling
    exploration: Exploration
    network: Any = None  # a `Network`; a compiled rollout has the actor inside
    is_recurrent: bool = False

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """The noise for `count` actions."""
        if self.exploration.uniform:
            return self.actions.draw_uniform(rng, count)
        return self.actions.draw_noise(rng, count, self.exploration.std)

    def act(
        self, parts: Parts, memory: np.ndarray, noise: Any, mask: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For a batch of raw observations. A noise of None gives the deterministic action."""
        actions = self.actions
        if noise is not None:
            if self.exploration.uniform:
                return actions.standard.choose(actions.standard.masked(noise, mask)), memory
            if self.exploration.memory:
                noise = memory = noise + np.float32(self.exploration.memory) * memory
        if self.is_recurrent:
            both = self.network((*self.scaling(parts), memory))
            scores, memory = both[:, : actions.score_size], both[:, actions.score_size :].copy()
        else:
            scores = self.network(self.scaling(parts))
        return actions.choose(
            scores if mask is None else actions.masked(scores, mask), noise
        ), memory

    def graph_arguments(self) -> tuple[np.ndarray, np.ndarray]:
        """What `acting_in_graph` needs of this rollout, for observations of one part."""
        shares = [self.exploration.memory, not self.exploration.uniform]
        return np.array(np.broadcast_arrays(*self.scaling.parts[0])), np.array(shares, np.float32)


def acting_in_graph(
    actions: ActionLayout, network: Any, arguments: Any, is_recurrent: bool = False
) -> Callable[..., Any]:
    """`Behaviour.act` in TensorFlow."""
    import tensorflow as tf

    (center, scale, limit), (kept, actor_share) = map(tf.unstack, arguments)
    standard, size = actions.standard, actions.score_size

    def act(parts: Any, memory: Any, noise: Any, mask: Any = ()) -> tuple[Any, Any]:
        scaled = tf.clip_by_value((tf.cast(parts[0], center.dtype) - center) * scale, -limit, limit)
        scores = network([tf.cast(scaled, tf.float32), *[memory] * is_recurrent])
        if is_recurrent:
            scores, memory = scores[:, :size], scores[:, size:]
        else:
            noise += actor_share * kept * memory
            memory = actor_share * noise
        action = actions.choose_in_graph(actions.masked_in_graph(actor_share * scores, mask), noise)
        if standard is not actions:  # standard heads are uniform once their scores are 0
            uniform = standard.choose_in_graph(standard.masked_in_graph(noise, mask))
            action = tf.where(actor_share > 0, action, uniform)
        return action, memory

    return act
