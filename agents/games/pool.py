"""Earlier versions of a policy, to play against."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agents.acting.behaviour import Behaviour
from agents.acting.description import Exploration, PolicyDescription
from agents.models.numpy_network import NumpyNetwork
from agents.spaces.normalizer import Scaling
from agents.system.storage import State, in_order, numbered

MOST_VERSIONS, _FIRST_GAP = 16, 2048


class Version(NamedTuple):
    """All that changes in a policy as it learns."""

    step: int
    weights: Sequence[np.ndarray]
    scaling: Sequence[Any]  # each part's terms
    noise: np.ndarray

    @classmethod
    def of(cls, step: int, behaviour: Behaviour) -> "Version":
        weights, noise = behaviour.network.weights, behaviour.description.exploration.scale
        return cls(step, list(map(np.array, weights)), behaviour.scaling.parts, np.array(noise))

    def behaviour(self, like: Behaviour) -> Behaviour:
        of, kinds = like.description, map(type, like.scaling.parts)
        policy = PolicyDescription(of.task, of.actions, Exploration(self.noise), of.carries)
        parts = tuple(kind(*terms) for kind, terms in zip(kinds, self.scaling, strict=True))
        network = NumpyNetwork(like.network.recipe, self.weights)
        return Behaviour(policy, Scaling(parts, like.scaling.view), network)

    def state(self) -> State:
        terms = {
            "weights": numbered(self.weights),
            "scaling": numbered(map(numbered, self.scaling)),
        }
        return self._asdict() | terms

    @classmethod
    def from_state(cls, state: State) -> "Version":
        scaling = list(map(in_order, in_order(state["scaling"])))
        return cls(int(state["step"]), in_order(state["weights"]), scaling, state["noise"])


class Pool:
    """Versions that lie evenly over the run so far. When it is full, every other one goes."""

    def __init__(self) -> None:
        self._versions, self._gap = list[Version](), _FIRST_GAP
        self._playing: dict[int, Behaviour] = {}
        self.champion: Version | None = None  # the policy of `models/best`
        self.titles = 0  # how often that has changed

    def offer(self, step: int, behaviour: Behaviour) -> None:
        if not self._versions or step >= self._versions[-1].step + self._gap:
            self._versions.append(Version.of(step, behaviour))
        if len(self._versions) > MOST_VERSIONS:
            self._versions, self._gap = self._versions[::2], 2 * self._gap

    def behaviours(self, like: Behaviour) -> dict[int, Behaviour]:
        """By their steps."""
        known = self._playing
        self._playing = {x.step: known.get(x.step) or x.behaviour(like) for x in self._versions}
        return self._playing

    def state(self) -> State:
        state = {"versions": numbered(x.state() for x in self._versions), "gap": self._gap}
        title = {"champion": self.champion.state()} if self.champion else {}
        return state | title | {"titles": self.titles}

    def restore(self, state: State) -> None:
        self._versions = list(map(Version.from_state, in_order(state.get("versions", {}))))
        self._gap, self.titles, self._playing = int(state["gap"]), int(state["titles"]), {}
        self.champion = Version.from_state(state["champion"]) if "champion" in state else None
