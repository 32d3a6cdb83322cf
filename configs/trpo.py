"""TRPO's presets. Copy one into a file of your own to change it."""

reaching_dot_cfg = {
    "environment": "agents/ReachingDot-v0",
    "total_steps": 200_000,
    "num_envs": 8,
    "adam_critic_alpha": 1e-3,
}

cartpole_cfg = {
    "environment": "CartPole-v1",
    "total_steps": 99_328,
    "num_envs": 8,
    "rollout": 1024,
    "adam_critic_alpha": 1e-3,
}

pendulum_cfg = {
    "environment": "Pendulum-v1",
    "total_steps": 198_656,
    "num_envs": 8,
    "gamma": 0.95,
    "max_kl": 0.02,
    "critic_epochs": 10,
    "adam_critic_alpha": 1e-3,
}

mountain_car_cfg = {
    "environment": "MountainCar-v0",
    "total_steps": 500_000,
    "num_envs": 16,
    "gae_lambda": 0.98,
    "critic_epochs": 10,
    "adam_critic_alpha": 1e-3,
}

_mujoco = {
    "total_steps": 1_000_000,
    "num_envs": 8,
    "cg_iters": 15,
    "cg_damping": 0.1,
    "critic_epochs": 10,
    "batchsize": 128,
    "adam_critic_alpha": 1e-3,
    "log_std_init": -0.5,
    "model_save_interval": 100_000,
}
hopper_cfg = {**_mujoco, "environment": "Hopper-v5"}
walker2d_cfg = {**_mujoco, "environment": "Walker2d-v5"}
half_cheetah_cfg = {**_mujoco, "environment": "HalfCheetah-v5"}
