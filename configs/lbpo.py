"""LBPO's presets. Copy one into a file of your own to change it."""

from agents.config import LinearSchedule

_common = {"total_steps": 1_000_000, "model_save_interval": 100_000}

point_circle_cfg = {
    **_common,
    "environment": "agents/PointCircle-v0",
    "cost_limit": 5,
    "total_steps": 240 * 64 * 65,
    "num_envs": 64,
    "rollout": 64 * 65,  # a whole episode of each environment, so J is one policy's
    "gamma": 0.97,
    "noise_sigma": 0.15,  # 0.3 would walk out of the strip
    "max_kl": LinearSchedule(0.2, 0.02),  # small steps settle for a short loop
}

_velocity = {
    **_common,
    "cost_limit": 25,
    "num_envs": 4,
    "gae_lambda": 0.97,
    "cost_margin": 2,
    # Less noise and smaller steps need less margin, which leaves more of the limit to use.
    "noise_sigma": LinearSchedule(0.4, 0.1),
    "max_kl": LinearSchedule(0.04, 0.004),
}
# A robot that can fall has episodes of very unlike cost, so J needs more of them.
_balancing = {
    **_velocity,
    "num_envs": 12,
    "rollout": 12_000,
    "critic_steps": 240,
    "max_kl": LinearSchedule(0.08, 0.015),
}
hopper_velocity_cfg = {
    **_balancing,
    "environment": "agents/HopperVelocity-v0",
    "gamma": 0.995,
    "noise_sigma": LinearSchedule(0.5, 0.1),
}
half_cheetah_velocity_cfg = {**_velocity, "environment": "agents/HalfCheetahVelocity-v0"}
walker2d_velocity_cfg = {**_balancing, "environment": "agents/Walker2dVelocity-v0"}
swimmer_velocity_cfg = {
    **_velocity,
    "environment": "agents/SwimmerVelocity-v0",
    "gamma": 0.995,
    # At the start, 0.2 alone costs five times the limit. It rises as the budget allows.
    "noise_sigma": LinearSchedule(0.1, 0.3, 150_000),
    "max_kl": LinearSchedule(0.08, 0.02),
}
