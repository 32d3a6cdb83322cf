"""Carries: the numbers that one step of an episode hands to the next.

Each is an array `[B, width]` with a name, and starts every episode at zero. Any of them combine.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from agents.models.columns import columns
from agents.spaces.actions import FlatActions
from agents.spaces.observations import PREVIOUS
from agents.system.lazy import layers

FREE = 1e30  # in the place of a limit

# By class name. A saved model names its carries, and never imports one.
KNOWN_CARRIES: dict[str, type["Carry"]] = {}


@dataclass(frozen=True)
class Carry(ABC):
    """A frozen dataclass whose fields are plain JSON. An agent lists its own in `carries()`."""

    name: ClassVar[str]
    # What it changes: every random draw, also a warm-up's; the exploration noise; the network's
    # inputs; or the action that is applied.
    stage: ClassVar[Literal["draw", "noise", "network", "action"]]

    def __init_subclass__(cls) -> None:
        KNOWN_CARRIES[cls.__name__] = cls

    @abstractmethod
    def width(self, actions: FlatActions) -> int: ...

    def apply(self, held: Any, value: Any, xp: Any) -> tuple[Any, Any]:
        """The new noise or action, and what to hold next. `xp` is NumPy, or TensorFlow's form."""
        raise NotImplementedError

    def as_layers(self, held: Any, action: Any) -> tuple[Any, Any]:
        """The same for continuous actions, in built-in Keras layers, for policy.h5 and exports."""
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        return {"kind": type(self).__name__, **dataclasses.asdict(self)}


@dataclass(frozen=True)
class Memory(Carry):
    """A recurrent layer's state. The actor takes it last, and gives the next after its scores."""

    name, stage = "memory", "network"
    size: int

    def width(self, actions: FlatActions) -> int:
        return self.size


@dataclass(frozen=True)
class HeldNoise(Carry):
    """A draw lasts this many steps. Each step alone still has the policy's own distribution."""

    name, stage = "held", "draw"
    steps: int

    def width(self, actions: FlatActions) -> int:
        return actions.width + 1  # the draw, and the steps that it has left

    def apply(self, held: Any, value: Any, xp: Any) -> tuple[Any, Any]:
        lasts = held[:, -1:] > 0
        noise = xp.where(lasts, held[:, :-1], value)
        left = xp.where(lasts, held[:, -1:], np.float32(self.steps)) - 1
        return noise, xp.concatenate([noise, left], axis=1)


@dataclass(frozen=True)
class CorrelatedNoise(Carry):
    """n ← kept × n + fresh noise."""

    name, stage = "noise", "noise"
    kept: float

    def width(self, actions: FlatActions) -> int:
        return actions.width

    def apply(self, held: Any, value: Any, xp: Any) -> tuple[Any, Any]:
        noise = value + self.kept * held
        return noise, noise


@dataclass(frozen=True)
class RepeatedChoice(Carry):
    """A random choice of `Greedy` lasts this many steps, or until the next (arXiv 2006.01782)."""

    name, stage = "repeat", "noise"
    steps: int

    def width(self, actions: FlatActions) -> int:
        return actions.width + 1  # the ranking, and the steps that it has left

    def apply(self, held: Any, value: Any, xp: Any) -> tuple[Any, Any]:
        is_new = xp.max(value, axis=1, keepdims=True) > 0
        left = xp.where(is_new, np.float32(self.steps), held[:, -1:])
        noise = xp.where(~is_new & (left > 0), held[:, :-1], value)
        return noise, xp.concatenate([noise, xp.maximum(left - 1, np.float32(0))], axis=1)


@dataclass(frozen=True)
class LimitedChange(Carry):
    """Holds the last action and a 1, which the networks read, and keeps the next one near it.

    All is in the actor's units. An episode's first action is free.
    """

    name, stage = PREVIOUS, "action"
    most: Sequence[float]
    low: Sequence[float]
    high: Sequence[float]

    @classmethod
    def of(cls, actions: FlatActions, most: Sequence[float]) -> "LimitedChange":
        """`most` is in the environment's units, and may be empty."""
        room = np.full(actions.action_size, FREE)
        if len(most):
            # Rounding to float32, here and in the environment's units, must not pass the limit.
            size = np.abs([actions.low, actions.high]).max(axis=0)
            rounding = 4 * np.spacing(np.float32(np.where(size < FREE / 10, size, 1)))
            room = np.maximum(most - rounding, np.multiply(most, 0.5))
            room = room / np.where(actions.scale > 0, actions.scale, 1)
        return cls(*(np.float32(x).tolist() for x in (room, *actions.limits)))  # type: ignore[arg-type]

    def width(self, actions: FlatActions) -> int:
        return actions.action_size + 1

    def apply(self, held: Any, value: Any, xp: Any) -> tuple[Any, Any]:
        most, low, high = np.array([self.most, self.low, self.high], np.float32)
        last, goes_on = held[:, :-1], held[:, -1:]
        near = xp.minimum(xp.maximum(value, last - most), last + most)
        action = xp.minimum(xp.maximum(xp.where(goes_on > 0, near, value), low), high)
        return action, xp.concatenate([action, xp.ones_like(goes_on)], axis=1)

    def as_layers(self, held: Any, action: Any) -> tuple[Any, Any]:
        size = len(self.most)
        last, goes_on = columns(held, 0, size), columns(held, size, size + 1)
        slack = layers.Rescaling(-FREE, FREE)(goes_on)
        for side, way in ((layers.Maximum, -1), (layers.Minimum, 1)):
            edge = layers.Rescaling(1.0, [way * x for x in self.most])(last)
            action = side()([action, layers.Add()([edge, layers.Rescaling(float(way))(slack)])])
        # Constants. With a scale of 0, LiteRT would fold them to the wrong shape.
        for side, bound in ((layers.Maximum, self.low), (layers.Minimum, self.high)):
            action = side()([action, layers.Rescaling(1 / FREE, list(bound))(last)])
        return action, layers.Concatenate()([action, layers.Rescaling(1 / FREE, 1.0)(goes_on)])
