"""PPO-Lagrangian's presets. Copy one into a file of your own to change it."""

from agents.config import LinearSchedule

_common = {
    "center_rewards": False,  # as these were tuned
    "gamma_env_normalization": 0.99,
    "absorb_statistics": False,
    "batchsize": 256,
    "multiplier_pid": (0.3, 0.03, 0.3),  # gentler than True, since these runs are long
    "multiplier_init": 1.0,  # from a price near zero, it learns habits that it cannot drop
    "adam_actor_alpha": LinearSchedule(3e-4, 3e-5),
    "adam_critic_alpha": 1e-3,
    "model_save_interval": 100_000,
}

point_circle_cfg = {
    **_common,
    "environment": "agents/PointCircle-v0",
    "cost_limit": 5,
    "total_steps": 240 * 64 * 65,
    "num_envs": 64,
    "rollout": 64 * 65,
    "epochs": 4,
    "gamma": 0.97,
    "multiplier_init": 0.5,
}

_velocity = {**_common, "cost_limit": 25, "total_steps": 1_000_000, "num_envs": 4, "rollout": 4000}
hopper_velocity_cfg = {
    **_velocity,
    "environment": "agents/HopperVelocity-v0",
    "gamma": 0.995,  # with 0.99, it settles for short episodes that each spend the whole limit
    "multiplier_init": 5.0,
}
half_cheetah_velocity_cfg = {**_velocity, "environment": "agents/HalfCheetahVelocity-v0"}
swimmer_velocity_cfg = {
    **_velocity,
    "environment": "agents/SwimmerVelocity-v0",
    "gamma": 0.995,
    "log_std_init": -1,
}
walker2d_velocity_cfg = {
    **_velocity,
    "environment": "agents/Walker2dVelocity-v0",
    "gamma": 0.995,
    # Close to PPO's preset. With the common keys, the price rises before it has learned to walk.
    "num_envs": 8,
    "rollout": 2048,
    "batchsize": 64,
    "recompute_advantages": True,
    "adam_critic_alpha": LinearSchedule(3e-4, 3e-5),
}
