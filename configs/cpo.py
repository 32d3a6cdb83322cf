"""CPO's presets. Copy one into a file of your own to change it."""

from agents.config import LinearSchedule

_common = {
    "center_rewards": False,  # as these were tuned
    "gamma_env_normalization": 0.99,
    "adam_critic_alpha": 1e-3,
    "max_kl": LinearSchedule(0.02, 0.002),  # small steps at the end steady the cost
    "model_save_interval": 100_000,
}

point_circle_cfg = {
    **_common,
    "environment": "agents/PointCircle-v0",
    "cost_limit": 5,
    "total_steps": 240 * 64 * 65,
    "num_envs": 64,
    "rollout": 64 * 65,
    "log_std_init": -1.2,
}

_velocity = {**_common, "cost_limit": 25, "total_steps": 1_000_000, "num_envs": 4, "rollout": 4000}
hopper_velocity_cfg = {
    **_velocity,
    "environment": "agents/HopperVelocity-v0",
    "gamma": 0.995,  # with 0.99, it often settles for one dive that spends the whole limit
    "num_envs": 12,
    "rollout": 12_000,
    "max_kl": LinearSchedule(0.04, 0.004),
}
half_cheetah_velocity_cfg = {**_velocity, "environment": "agents/HalfCheetahVelocity-v0"}
swimmer_velocity_cfg = {
    **_velocity,
    "environment": "agents/SwimmerVelocity-v0",
    "gamma": 0.995,
    "log_std_init": -1,
}
walker2d_velocity_cfg = {**_velocity, "environment": "agents/Walker2dVelocity-v0"}
