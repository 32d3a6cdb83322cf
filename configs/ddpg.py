"""DDPG's presets. Copy one into a file of your own to change it."""

from agents.config import LinearSchedule

_small = {"hidden_sizes": (64, 64), "batchsize": 128, "adam_actor_alpha": 1e-3}

reaching_dot_cfg = {
    **_small,
    "environment": "agents/ReachingDot-v0",
    "total_steps": 40_000,
    "gamma": 0.95,
}

pendulum_cfg = {
    **_small,
    "environment": "Pendulum-v1",
    "total_steps": 20_000,
    "gamma": 0.98,
    "tau": 0.01,
    "noise": "gaussian",
}

mountain_car_cfg = {
    **_small,
    "environment": "MountainCarContinuous-v0",
    "normalize_rewards": False,  # until the first goal, it would magnify the small cost of effort
    "total_steps": 60_000,
    # Slow, strong noise rocks the car to the goal before it learns to stand still.
    "noise_sigma": 0.25,
    "noise_theta": 0.03,
}

_mujoco = {
    # Tuned for these robots' own units. For another task, leave both keys out.
    "normalize_observations": False,
    "normalize_rewards": False,
    "total_steps": 1_000_000,
    "adam_actor_alpha": 1e-3,
    "warmup_steps": 10_000,
    "noise": "gaussian",
    "noise_sigma": 0.1,
    "eval_interval": 20_000,
}
half_cheetah_cfg = {**_mujoco, "environment": "HalfCheetah-v5"}

# Small networks and an update every second step suit a CPU.
_upright = {
    **_mujoco,
    "hidden_sizes": (128, 128),
    "batchsize": 128,
    "transitions_per_step": 2,
    "block_steps": 100,
    "normalize_observations": True,
    "adam_actor_alpha": LinearSchedule(1e-3, 1e-4),
    "adam_critic_alpha": LinearSchedule(1e-3, 1e-4),
    "eval_interval": 50_000,
}
hopper_cfg = {**_upright, "environment": "Hopper-v5"}
walker2d_cfg = {
    **_upright,
    "environment": "Walker2d-v5",
    "adam_actor_alpha": LinearSchedule(3e-4, 3e-5),
    "noise_sigma": 0.2,
}
