"""SAC's presets. Copy one into a file of your own to change it."""

from agents.config import LinearSchedule

_small = {"hidden_sizes": (64, 64), "batchsize": 128}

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
}

mountain_car_cfg = {
    **_small,
    "environment": "MountainCarContinuous-v0",
    "normalize_rewards": False,  # until the first goal, it would magnify the small cost of effort
    "total_steps": 50_000,
    "gamma": 0.999,
    "tau": 0.01,
    # Slow noise rocks the car to the goal before it learns to stand still.
    "noise_correlation": 0.95,
    "entropy_factor": 0.2,
    "n_step": 5,
}

# Small networks suit a CPU.
_mujoco = {
    # Tuned for these robots' own units. For another task, leave both keys out.
    "normalize_observations": False,
    "normalize_rewards": False,
    "hidden_sizes": (128, 128),
    "batchsize": 128,
    "warmup_steps": 5000,
    "eval_interval": 20_000,
}
half_cheetah_cfg = {**_mujoco, "environment": "HalfCheetah-v5", "total_steps": 100_000}

# More computing for fewer steps.
half_cheetah_thrifty_cfg = {
    **half_cheetah_cfg,
    "total_steps": 50_000,
    "warmup_steps": 2500,
    "gradient_updates_per_step": 4,
    "policy_delay": 2,
    "critic_layer_norm": True,
    "entropy_factor_init": 0.2,
    "gamma": 0.98,
}

hopper_cfg = {
    **_mujoco,
    "environment": "Hopper-v5",
    "total_steps": 500_000,
    "transitions_per_step": 4,
    "gamma": 0.995,
    "n_step": 5,
    "target_entropy": -1.0,  # with less, a run may never get past diving forwards
    "tau": 0.01,
    "policy_delay": 2,
    "critic_layer_norm": True,
    "normalize_observations": True,
    "adam_actor_alpha": LinearSchedule(1e-3, 5e-5),
    "adam_critic_alpha": LinearSchedule(1e-3, 5e-5),
    "eval_interval": 50_000,
}

# It needs Gymnasium-Robotics.
fetch_reach_cfg = {
    **_small,
    "environment": "gymnasium_robotics:FetchReach-v4",
    "total_steps": 20_000,
    "hindsight": True,
    "gamma": 0.95,
    "normalize_rewards": False,  # they are 0 or -1
}
