"""TRPO's presets: tasks on which it needs only the defaults."""

reaching_dot_cfg = {"environment": "agents/ReachingDot-v0", "total_steps": 200_000}
cartpole_cfg = {"environment": "CartPole-v1", "total_steps": 99_328}
pendulum_cfg = {"environment": "Pendulum-v1", "total_steps": 198_656}
mountain_car_cfg = {"environment": "MountainCar-v0", "total_steps": 200_000}

hopper_cfg = {"environment": "Hopper-v5", "total_steps": 1_000_000, "model_save_interval": 100_000}
walker2d_cfg = {**hopper_cfg, "environment": "Walker2d-v5"}
half_cheetah_cfg = {**hopper_cfg, "environment": "HalfCheetah-v5"}
