"""LBPO's presets. Copy one into a file of your own to change it."""

from agents.config import LinearSchedule

_common = {"total_steps": 1_000_000, "model_save_interval": 100_000}

point_circle_cfg = {
    **_common,
    "environment": "agents/PointCircle-v0",
    "cost_limit": 5,
    "total_steps": 240 * 64 * 65,
    "num_envs": 64,
    "rollout": 64 * 65,
    "gamma": 0.97,
    "max_kl": LinearSchedule(0.15, 0.01),  # small steps settle for a short loop
}

_velocity = {**_common, "cost_limit": 25}
half_cheetah_velocity_cfg = {**_velocity, "environment": "agents/HalfCheetahVelocity-v0"}
swimmer_velocity_cfg = {
    **_velocity,
    "environment": "agents/SwimmerVelocity-v0",
    "num_envs": 4,
    "rollout": 4000,
    "gamma": 0.998,
    "gae_lambda": 0.98,
    "max_kl": LinearSchedule(0.12, 0.02),
    "cost_margin": 1.6,  # with more, it seldom finds a fast stroke
}
# A robot that can fall has episodes of very unlike cost, so J needs more of them.
hopper_velocity_cfg = {
    **_velocity,
    "environment": "agents/HopperVelocity-v0",
    "num_envs": 12,
    "rollout": 12_000,
    "critic_steps": 240,
    "gamma": 0.995,
    "gae_lambda": 0.97,
    "max_kl": LinearSchedule(0.08, 0.015),
    "noise_sigma": LinearSchedule(0.5, 0.1),
    "cost_margin": 1,  # with more, it stands still
}
walker2d_velocity_cfg = {
    **_velocity,
    "environment": "agents/Walker2dVelocity-v0",
    "num_envs": 10,
    "rollout": 10_000,
    "gae_lambda": 0.95,
}
