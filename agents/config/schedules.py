"""Ready-made schedules. Any other callable of the environment step works as well."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Scheduled = float | Callable[[int], float]


@dataclass(frozen=True)
class StepLambda:
    """`f(step)`."""

    f: Callable[[int], float]

    def __call__(self, step: int) -> float:
        return self.f(step)


@dataclass(frozen=True)
class RolloutInverseTimeDecay:
    """initial / (1 + decay_rate * step / decay_steps). `staircase` floors step / decay_steps."""

    initial: float
    decay_steps: float
    decay_rate: float
    staircase: bool = False

    def __call__(self, step: int) -> float:
        periods = step // self.decay_steps if self.staircase else step / self.decay_steps
        return self.initial / (1 + self.decay_rate * periods)


@dataclass(frozen=True)
class LinearSchedule:
    """A straight line from `initial` to `final`, and `final` afterwards.

    It takes `steps` steps, or without them the `fraction` of the run's `total_steps`.
    """

    initial: float
    final: float
    steps: float | None = None
    fraction: float = 1.0

    def __call__(self, step: int, total_steps: int | None = None) -> float:
        if self.steps is None and total_steps is None:
            raise TypeError("A LinearSchedule without steps needs the run's total_steps too.")
        steps = self.fraction * max(total_steps or 0, 1) if self.steps is None else self.steps
        done = min(step / steps, 1.0)
        return (1 - done) * self.initial + done * self.final


def value_at(schedule: Callable[..., Any], step: int, total_steps: int) -> Any:
    """Any schedule's value, in a run of that length."""
    return schedule(step, total_steps) if isinstance(schedule, LinearSchedule) else schedule(step)
