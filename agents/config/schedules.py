"""Ready-made schedules. Any other callable of the environment step works as well."""

from collections.abc import Callable
from dataclasses import dataclass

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
    """A straight line from `initial` to `final` over `steps` steps, and `final` afterwards."""

    initial: float
    final: float
    steps: float

    def __call__(self, step: int) -> float:
        done = min(step / self.steps, 1.0)
        return (1 - done) * self.initial + done * self.final
