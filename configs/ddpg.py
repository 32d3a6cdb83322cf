"""DDPG's presets: tasks, with the few keys that each needs beside the defaults."""

from agents.config import LinearSchedule

reaching_dot_cfg = {"environment": "agents/ReachingDot-v0", "total_steps": 20_000}
pendulum_cfg = {"environment": "Pendulum-v1", "total_steps": 20_000}
mountain_car_cfg = {"environment": "MountainCarContinuous-v0", "total_steps": 20_000}

half_cheetah_cfg = {
    "environment": "HalfCheetah-v5",
    "total_steps": 1_000_000,
    "eval_interval": 50_000,
}

# Tuned for these two robots, in their own unit of reward.
_upright = {
    **half_cheetah_cfg,
    "normalize_rewards": False,
    "n_step": 1,
    "tau": 0.005,
    "critic_layer_norm": False,
    "warmup_steps": 10_000,
    "block_steps": 100,
    "exploration_repeat": 1,
    "noise_sigma": 0.1,
    "adam_actor_alpha": LinearSchedule(1e-3, 1e-4),
    "adam_critic_alpha": LinearSchedule(1e-3, 1e-4),
}
hopper_cfg = {**_upright, "environment": "Hopper-v5"}
walker2d_cfg = {
    **_upright,
    "environment": "Walker2d-v5",
    "adam_actor_alpha": LinearSchedule(3e-4, 3e-5),
    "noise_sigma": 0.2,
}
