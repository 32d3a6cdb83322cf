"""The suite's tasks. A task's config says what the task is, and holds no key of learning."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.suite import packages, plants

_PLANT, _PACKAGE = "benchmarks.suite.plants:", "benchmarks.suite.packages:"


@dataclass(frozen=True)
class Task:
    cfg: dict[str, Any]
    best: float | Callable[[Any], Any]  # a return, or a rule that plays the same episodes
    episodes: int
    algorithm: str = "ppo"  # as docs/agents.md picks it


def _task(
    name: str, steps: int, best: Any, episodes: int, algorithm: str = "ppo", **facts: Any
) -> Task:
    return Task({"environment": name, "total_steps": steps, **facts}, best, episodes, algorithm)


def _plant(name: str, steps: int, episodes: int) -> Task:
    return _task(_PLANT + name, steps, getattr(plants, name).rule, episodes)


# A number is the optimum, or the best mean that we, the RL Zoo or Tianshou have reached.
TUNED_ON = {
    "cartpole": _task("CartPole-v1", 100_000, 500, 20),
    "pendulum": _task("Pendulum-v1", 200_000, -129, 100),
    "mountain_car": _task("MountainCar-v0", 500_000, -98, 50),
    "mountain_car_continuous": _task("MountainCarContinuous-v0", 200_000, 96.4, 10),
    "reaching_dot": _task("agents/ReachingDot-v0", 200_000, 95.7, 100),
    "taxi": _task("Taxi-v4", 400_000, 7.93, 200, action_mask=True),
    "blind_cartpole": _task("agents/BlindCartPole-v0", 300_000, 500, 20, memory="gru"),
    "hopper": _task("Hopper-v5", 1_000_000, 3472, 10),
    "bit_flip": _task("agents/BitFlip-v0", 100_000, -9, 100, "dqn", hindsight=True),
    "motor": _task(_PACKAGE + "motor", 100_000, packages.motor_rule, 10, clip_eplength=500),
    "simple_spread": _task(_PACKAGE + "Spread", 100_000, packages.Spread.rule, 100),
    "pricing": _plant("Pricing", 50_000, 1000),
    "oven": _plant("Oven", 100_000, 20),
    "reactor": _plant("Reactor", 200_000, 20),
    "house": _plant("House", 300_000, 3),
    "docking": _plant("Docking", 200_000, 100),
    "battery": _plant("Battery", 200_000, 10),
    "recall": _task(_PLANT + "Recall", 100_000, 1, 200, memory="lstm"),
}
# These were first run when the defaults were frozen.
SET_ASIDE = {
    "acrobot": _task("Acrobot-v1", 200_000, -67, 50),
    "lunar_lander": _task("LunarLander-v3", 500_000, 285, 30),
    "frozen_lake": _task("FrozenLake8x8-v1", 500_000, 0.913, 300),
    "double_pendulum": _task("InvertedDoublePendulum-v5", 200_000, 9360, 10),
    "repeat_previous": _task("popgym:popgym-RepeatPreviousEasy-v0", 150_000, 1, 50, memory="lstm"),
    "concentration": _task(
        _PACKAGE + "concentration", 10_000, packages.concentration_rule, 5, "sac"
    ),
    "reacher": _task("Reacher-v5", 300_000, -2.6, 50),
    "stock": _plant("Stock", 200_000, 100),
    "crane": _plant("Crane", 200_000, 20),
}
TASKS = TUNED_ON | SET_ASIDE
