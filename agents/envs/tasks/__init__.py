"""Our own tasks. Each has a Gymnasium form in NumPy, and a compiled twin that training uses."""

import gymnasium

_CLASSIC = "gymnasium.envs.classic_control"
# id: (Gymnasium form, compiled twin, time limit)
_TASKS = {
    "agents/ReachingDot-v0": (f"{__name__}.reaching_dot:ReachingDotEnv", "ReachingDot", 100),
    "agents/PointCircle-v0": (f"{__name__}.point_circle:PointCircleEnv", "PointCircle", 65),
    "agents/CartPole-v1": (f"{_CLASSIC}.cartpole:CartPoleEnv", "CartPole", 500),
    "agents/Pendulum-v1": (f"{_CLASSIC}.pendulum:PendulumEnv", "Pendulum", 200),
}
COMPILED_TWINS = {name: f"{__name__}.twins:{twin}" for name, (_, twin, _) in _TASKS.items()}


def register_tasks() -> None:
    for name, (entry_point, _, limit) in _TASKS.items():
        gymnasium.register(name, entry_point, max_episode_steps=limit)
