"""LBPO's presets. Copy one into a file of your own to change it."""

from agents.config import LinearSchedule

point_circle_cfg = {
    "environment": "agents/PointCircle-v0",
    "cost_limit": 5,
    "total_steps": 240 * 64 * 65,
    "num_envs": 64,
    "rollout": 64 * 65,  # a whole episode of each environment, so J is one policy's
    "noise_sigma": LinearSchedule(0.15, 0.3, 50_000),  # 0.3 alone would walk out of the strip
    "model_save_interval": 100_000,
}

_velocity = {
    "cost_limit": 25,
    "total_steps": 1_000_000,
    "num_envs": 4,
    "rollout": 4000,
    "model_save_interval": 100_000,
}
hopper_velocity_cfg = {**_velocity, "environment": "agents/HopperVelocity-v0"}
half_cheetah_velocity_cfg = {**_velocity, "environment": "agents/HalfCheetahVelocity-v0"}
swimmer_velocity_cfg = {**_velocity, "environment": "agents/SwimmerVelocity-v0"}
walker2d_velocity_cfg = {**_velocity, "environment": "agents/Walker2dVelocity-v0"}
