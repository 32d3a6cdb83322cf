"""Our tasks: small ones, most with a compiled twin for training, and robots with a speed limit."""

import gymnasium
from gymnasium.envs.registration import WrapperSpec

_CLASSIC = "gymnasium.envs.classic_control"
# id: (Gymnasium form, compiled twin, time limit)
_TASKS = {
    "agents/ReachingDot-v0": (f"{__name__}.reaching_dot:ReachingDotEnv", "ReachingDot", 100),
    "agents/PointCircle-v0": (f"{__name__}.point_circle:PointCircleEnv", "PointCircle", 65),
    "agents/CartPole-v1": (f"{_CLASSIC}.cartpole:CartPoleEnv", "CartPole", 500),
    "agents/BlindCartPole-v0": (
        f"{__name__}.blind_cartpole:BlindCartPoleEnv",
        "BlindCartPole",
        500,
    ),
    "agents/Pendulum-v1": (f"{_CLASSIC}.pendulum:PendulumEnv", "Pendulum", 200),
}
COMPILED_TWINS = {name: f"{__name__}.twins:{twin}" for name, (_, twin, _) in _TASKS.items()}
# Safety-Gymnasium's thresholds, in metres a second.
_SPEED_LIMITS = {"Hopper": 0.7402, "Walker2d": 2.3415, "HalfCheetah": 3.2096, "Swimmer": 0.2282}


def register_tasks() -> None:
    for name, (entry_point, _, limit) in _TASKS.items():
        gymnasium.register(name, entry_point, max_episode_steps=limit)
    gymnasium.register("agents/BitFlip-v0", f"{__name__}.bit_flip:BitFlipEnv")
    gymnasium.register("agents/Dispatch-v0", f"{__name__}.dispatch:DispatchEnv")
    for robot, threshold in _SPEED_LIMITS.items():
        plain = gymnasium.spec(f"{robot}-v5")
        wrapper = WrapperSpec(
            "VelocityLimit", "agents.envs.costs:VelocityLimit", {"threshold": threshold}
        )
        gymnasium.register(
            f"agents/{robot}Velocity-v0",
            plain.entry_point,
            max_episode_steps=plain.max_episode_steps,
            additional_wrappers=(wrapper,),
        )
