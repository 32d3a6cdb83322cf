"""SAC's presets: tasks on which it needs only the defaults."""

reaching_dot_cfg = {"environment": "agents/ReachingDot-v0", "total_steps": 20_000}
pendulum_cfg = {"environment": "Pendulum-v1", "total_steps": 20_000}
mountain_car_cfg = {"environment": "MountainCarContinuous-v0", "total_steps": 20_000}

hopper_cfg = {"environment": "Hopper-v5", "total_steps": 100_000, "eval_interval": 20_000}
walker2d_cfg = {**hopper_cfg, "environment": "Walker2d-v5"}
half_cheetah_cfg = {**hopper_cfg, "environment": "HalfCheetah-v5"}

# It needs Gymnasium-Robotics.
fetch_reach_cfg = {
    "environment": "gymnasium_robotics:FetchReach-v4",
    "total_steps": 20_000,
    "hindsight": True,
}
