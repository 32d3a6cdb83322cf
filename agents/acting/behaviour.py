"""Acting, defined once: (observation, mask, carry, noise) ↦ (action, carry)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from agents.acting.carries import Carry
from agents.acting.description import Carried, PolicyDescription
from agents.spaces.observations import PREVIOUS
from agents.system.lazy import tf

Network = Callable[[Sequence[Any]], Any]  # normalised parts, and any memory ↦ scores and the next


class Behaviour:
    """A policy's description with its statistics and weights. It can be sent to a worker."""

    def __init__(self, description: PolicyDescription, scaling: Any, network: Any) -> None:
        """A compiled rollout has its own `Network` inside, and gets None."""
        self.description, self.scaling, self.network = description, scaling, network
        self._on_draw, self._on_noise, self._inputs, self._on_action = map(
            description.at, ("draw", "noise", "network", "action")
        )

    def act(self, parts: Any, mask: Any, carried: Carried, noise: Any) -> tuple[Any, Any, Carried]:
        """The action that is chosen, the one that is applied, and what to carry on.

        Each is for a batch of raw observations. A noise of None gives the deterministic action.
        """
        actions, carried = self.description.actions, carried and dict(carried)
        if self._on_draw:
            noise = _through(self._on_draw, noise, carried, np)
        if noise is not None and self.description.exploration.uniform:
            return self._applied(actions.uniform(noise, mask), carried, np)
        if not carried:  # as below, in less time
            scores = self.network(self.scaling(parts))
            action = actions.choose(scores if mask is None else actions.masked(scores, mask), noise)
            return action, action, carried
        scores, noise = self._scores(parts, carried, noise, np)
        return self._applied(actions.choose(actions.masked(scores, mask), noise), carried, np)

    def quick(self, like: np.ndarray) -> Callable[[Any, Any], Any] | None:
        """`act` as (part, noise) ↦ action for parts like this one, if it needs nothing else."""
        policy, layers = self.description, getattr(self.network, "chain", None)
        if policy.carries or policy.exploration.uniform or not layers:
            return None
        heads = policy.actions.heads
        choose = heads[0].choose if len(heads) == 1 else policy.actions.choose
        steps = [self.scaling.quick(like), *layers]

        def act(x: Any, noise: Any) -> Any:
            for step in steps:
                x = step(x)
            return choose(x, noise)

        return act

    def act_in_graph(
        self, parts: Any, mask: Any, carried: Carried, noise: Any, is_uniform: Any = None
    ) -> tuple[Any, Any, Carried]:
        """The same in TensorFlow, where a tensor says whether to act uniformly."""
        actions, carried, xp = self.description.actions, dict(carried), tf.experimental.numpy
        noise = _through(self._on_draw, noise, carried, xp)
        scores, drawn = self._scores(parts, after := dict(carried), noise, xp)
        action = actions.choose_in_graph(actions.masked_in_graph(scores, mask), drawn)
        if is_uniform is not None:
            action = tf.where(is_uniform, actions.uniform(noise, mask, xp), action)
            after = {name: tf.where(is_uniform, carried[name], x) for name, x in after.items()}
        return self._applied(action, after, xp)

    def _scores(self, parts: Any, carried: Carried, noise: Any, xp: Any) -> tuple[Any, Any]:
        noise = _through(self._on_noise, noise, carried, xp)
        if (layout := self.description.task.observations).previous_action:
            parts = layout.with_previous(parts, carried[PREVIOUS], xp)
        if not self._inputs:
            return self.network(self.scaling(parts)), noise
        both = self.network([*self.scaling(parts), *(carried[x.name] for x in self._inputs)])
        end = size = self.description.actions.score_size
        for carry in self._inputs:
            start, end = end, end + carried[carry.name].shape[1]
            carried[carry.name] = both[:, start:end]
        return both[:, :size], noise

    def _applied(self, action: Any, carried: Carried, xp: Any) -> tuple[Any, Any, Carried]:
        return action, _through(self._on_action, action, carried, xp), carried


def _through(carries: Sequence[Carry], value: Any, carried: Carried, xp: Any) -> Any:
    """The value as they leave it. What they hold next goes into `carried`."""
    for carry in () if value is None else carries:
        value, carried[carry.name] = carry.apply(carried[carry.name], value, xp)
    return value


def forgetting(carried: Carried, rows: Any) -> Carried:
    """With these rows at the start of an episode."""
    fresh = {name: np.array(held) for name, held in carried.items()}
    for held in fresh.values():
        held[rows] = 0
    return fresh
