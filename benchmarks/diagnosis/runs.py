"""The runs to diagnose. One with a fault is named by the findings that are right for it."""

from typing import Any, NamedTuple

_OWN, _PLANT = "benchmarks.diagnosis.plants:", "benchmarks.suite.plants:"
_COSTLY = "benchmarks.constrained.plants:"
_CARTPOLE, _PENDULUM, _DOT = "agents/CartPole-v1", "agents/Pendulum-v1", "agents/ReachingDot-v0"
# Which of these a wrecked run shows depends on where its curve happens to end.
_WRECKED = "no_progress worse_than_start collapsed"


class Trial(NamedTuple):
    algorithm: str
    cfg: dict[str, Any]
    right: str = ""


def _run(algorithm: str, environment: str, steps: float, right: str = "", **keys: Any) -> Trial:
    return Trial(algorithm, {"environment": environment, "total_steps": int(steps), **keys}, right)


def _blind(environment: str, *shown: int) -> dict[str, Any]:
    return {"env_kwargs": {"environment": environment, "shown": list(shown)}}


_SLOW_PRICE = {"multiplier_pid": False, "multiplier_alpha": 1e-4}
TUNED_ON = {
    "trip-ppo": _run("ppo", _OWN + "Trip", 4e4, "ends_early"),
    "shift-dqn": _run("dqn", _OWN + "Shift", 1e4, "ends_early"),
    "car-ppo": _run("ppo", "MountainCar-v0", 1e5, "never_rewarded", exploration_repeat=1),
    "far-dqn": _run(
        "dqn",
        _OWN + "Maze",
        1.5e4,
        "never_rewarded",
        env_kwargs={"size": 51, "charge": 0, "prize": 1},
        exploration_repeat=1,
    ),
    "blind-ppo": _run("ppo", "agents/BlindCartPole-v0", 6e4, "hidden_state"),
    "blind-td3": _run("td3", _OWN + "blind", 1e4, "hidden_state", **_blind("Pendulum-v1", 0, 1)),
    "endless-ddpg": _run(
        "ddpg", _PENDULUM, 1e4, "values_diverge", gamma=1, tau=1, critic_layer_norm=False
    ),
    "wide-ppo": _run("ppo", _PLANT + "Oven", 4e4, "actions_saturated", log_std_init=3),
    "narrow-trpo": _run("trpo", _OWN + "Narrow", 4e4, "actions_saturated"),
    "slow-ppo": _run("ppo", _CARTPOLE, 5e4, "no_progress", learning_rate=1e-7),
    "timid-trpo": _run("trpo", _PENDULUM, 1e5, "no_progress", max_kl=1e-7),
    "hasty-ppo": _run("ppo", _CARTPOLE, 5e4, _WRECKED, learning_rate=0.3),
    "rising-ppo": _run(
        "ppo", _CARTPOLE, 8e4, "collapsed", learning_rate=lambda x: 1e-3 if x < 5e4 else 0.3
    ),
    "myopic-ppo": _run("ppo", _PLANT + "Docking", 6e4, _WRECKED, gamma=0.3),
    "short-ppo": _run("ppo", _CARTPOLE, 4e3, "still_improving"),
    "cheap-lagrangian": _run(
        "ppo_lagrangian", _COSTLY + "Smooth", 6e4, "over_limit", cost_limit=4, **_SLOW_PRICE
    ),
    "dear-lagrangian": _run(
        "ppo_lagrangian",
        _COSTLY + "Smooth",
        6e4,
        "limit_unused",
        cost_limit=4,
        multiplier_init=20,
        **_SLOW_PRICE,
    ),
}
# These were written when the rules were frozen.
SET_ASIDE = {
    "trip-sac": _run(
        "sac", _OWN + "Trip", 6e3, "ends_early", env_kwargs={"charge": 900, "fine": 1500}
    ),
    "shift-trpo": _run("trpo", _OWN + "Shift", 3e4, "ends_early"),
    "car-trpo": _run("trpo", "MountainCar-v0", 1e5, "never_rewarded", exploration_repeat=1),
    "forgetful-ppo": _run("ppo", _PLANT + "Recall", 6e4, "hidden_state"),
    "blind-trpo": _run("trpo", _OWN + "blind", 1e5, "hidden_state", **_blind("Docking", 0, 2)),
    "endless-sac": _run(
        "sac", _PLANT + "Reactor", 1e4, "values_diverge", gamma=1, tau=1, critic_layer_norm=False
    ),
    "raw-ddpg": _run(
        "ddpg",
        _OWN + "in_other_units",
        1e4,
        "actions_saturated",
        env_kwargs={"environment": "Pendulum-v1", "reading": 1000},
        normalize_observations=False,
    ),
    "frozen-td3": _run("td3", _PENDULUM, 1e4, _WRECKED, learning_rate=1e-8),
    "idle-ppo": _run("ppo", "CartPole-v1", 4e4, "no_progress", entropy_factor=30),
    "brief-trpo": _run("trpo", "Reacher-v5", 1.5e4, "still_improving"),
    "bare-lagrangian": _run(
        "ppo_lagrangian", _COSTLY + "Heat", 1e5, "over_limit", cost_limit=4, **_SLOW_PRICE
    ),
    "wary-lbpo": _run("lbpo", _COSTLY + "Smooth", 1e5, "limit_unused", cost_limit=4, beta=1),
}
FAULTY = TUNED_ON | SET_ASIDE

# The defaults, on tasks that they solve. The rules were tuned on their seeds 0 and 1.
HEALTHY = {
    "cartpole-ppo": _run("ppo", _CARTPOLE, 6e4),
    "cartpole-trpo": _run("trpo", "CartPole-v1", 5e4),
    "pendulum-ppo": _run("ppo", _PENDULUM, 2e5),
    "pendulum-sac": _run("sac", "Pendulum-v1", 8e3),
    "pendulum-td3": _run("td3", _PENDULUM, 1.2e4),
    "dot-ppo": _run("ppo", _DOT, 1e5),
    "dot-ddpg": _run("ddpg", _DOT, 1e4),
    "acrobot-ppo": _run("ppo", "Acrobot-v1", 6e4),
    "maze-ppo": _run("ppo", _OWN + "Maze", 3e4),
    "maze-dqn": _run("dqn", _OWN + "Maze", 1e4),
    "car-ppo-continuous": _run("ppo", "MountainCarContinuous-v0", 1e5),
    "lake-ppo": _run("ppo", "FrozenLake-v1", 6e4),
    "pricing-ppo": _run("ppo", _PLANT + "Pricing", 3e4),
    "oven-ppo": _run("ppo", _PLANT + "Oven", 5e4),
    "reactor-ppo": _run("ppo", _PLANT + "Reactor", 8e4),
    "docking-ppo": _run("ppo", _PLANT + "Docking", 1e5),
    "stock-trpo": _run("trpo", _PLANT + "Stock", 6e4),
    "hopper-ppo": _run("ppo", "Hopper-v5", 6e4),
    "reacher-ppo": _run("ppo", "Reacher-v5", 6e4),
    "smooth-cpo": _run("cpo", _COSTLY + "Smooth", 1e5, cost_limit=4),
    "smooth-lbpo": _run("lbpo", _COSTLY + "Smooth", 1e5, cost_limit=4),
    "loose-lagrangian": _run("ppo_lagrangian", _COSTLY + "Tank", 1e5, cost_limit=1000),
}
