"""PPO's presets. Copy one into a file of your own to change it."""

import gymnasium

from agents.config import LinearSchedule, RolloutInverseTimeDecay

reaching_dot_cfg = {
    "environment": "agents/ReachingDot-v0",
    "total_steps": 200_000,
    "rollout": 1024,
    "epochs": 3,
    "batchsize": 64,
    "adam_actor_alpha": RolloutInverseTimeDecay(3e-4, 50_000, 1.0),
    "adam_critic_alpha": RolloutInverseTimeDecay(3e-4, 50_000, 1.0),
}

cartpole_cfg = {
    "environment": "CartPole-v1",
    "total_steps": 99_840,
    "num_envs": 8,
    "rollout": 256,
    "epochs": 20,
    "batchsize": 256,
    "gamma": 0.98,
    "gae_lambda": 0.8,
    "entropy_factor": 0,
    "adam_actor_alpha": LinearSchedule(1e-3, 0),
    "adam_critic_alpha": LinearSchedule(1e-3, 0),
}

pendulum_cfg = {
    "environment": "Pendulum-v1",
    "total_steps": 198_656,
    "num_envs": 8,
    "rollout": 2048,
    "epochs": 10,
    "batchsize": 128,
    "gamma": 0.97,
    "recompute_advantages": True,
    "entropy_factor": 0,
    "vest_clip": None,
    "adam_actor_alpha": LinearSchedule(1e-3, 1e-4),
    "adam_critic_alpha": 1e-3,
}

mountain_car_cfg = {
    "environment": "MountainCar-v0",
    "total_steps": 500_000,
    "num_envs": 16,
    "rollout": 256,
    "epochs": 4,
    "gae_lambda": 0.98,
    "entropy_factor": 0,
}

taxi_cfg = {
    "environment": "Taxi-v4" if "Taxi-v4" in gymnasium.registry else "Taxi-v3",
    "action_mask": True,
    "total_steps": 400_000,
    "num_envs": 16,
    "rollout": 2048,
    "epochs": 10,
    "batchsize": 256,
    "gamma": 0.95,
    "entropy_factor": 0.02,
    "vest_clip": None,
    "adam_actor_alpha": LinearSchedule(2e-3, 0),
    "adam_critic_alpha": 2e-3,
    "model_save_interval": 100_000,
}

blind_cartpole_cfg = {
    "environment": "agents/BlindCartPole-v0",
    "memory": "gru",
    "sequence_length": 16,
    "total_steps": 300_000,
    "num_envs": 16,
    "rollout": 2048,
    "epochs": 10,
    "batchsize": 512,
    "gamma": 0.98,
    "gae_lambda": 0.9,
    "entropy_factor": 0,
    "vest_clip": None,
    "adam_actor_alpha": LinearSchedule(2e-3, 0),
    "adam_critic_alpha": LinearSchedule(2e-3, 0),
    "model_save_interval": 100_000,
}

lunar_lander_cfg = {
    "environment": "LunarLander-v3",
    "total_steps": 1_000_000,
    "num_envs": 16,
    "rollout": 4096,
    "epochs": 10,
    "batchsize": 256,
    "gamma": 0.999,
    "gae_lambda": 0.98,
    "entropy_factor": 0.01,
    "vest_clip": None,
    "adam_actor_alpha": LinearSchedule(5e-4, 0),
    "adam_critic_alpha": LinearSchedule(1e-3, 0),
    "model_save_interval": 100_000,
}

# A lost life does not end the episode, so the logs have whole games' raw scores.
atari_cfg = {
    "environment": "ALE/Breakout-v5",
    "env_kwargs": {"frameskip": 1},  # the wrapper skips frames itself, and pools the last two
    "env_wrappers": ["gymnasium.wrappers:AtariPreprocessing"],
    "frame_stack": 4,
    "clip_eplength": 27_000,
    "reward_transform": lambda reward: (reward > 0) - (reward < 0),
    "normalize_rewards": False,
    "total_steps": 10_000_000,
    "num_envs": 8,
    "rollout": 1024,
    "epochs": 4,
    "batchsize": 256,
    "hidden_sizes": (),  # the CNN ends in a layer of 512
    "ppo_clip": 0.1,
    "vest_clip": 0.1,
    "entropy_factor": 0.01,
    "value_loss_factor": 0.5,
    "actor_regloss_factor": 0,
    "critic_regloss_factor": 0,
    "adam_actor_alpha": LinearSchedule(2.5e-4, 0),
    "adam_critic_alpha": LinearSchedule(2.5e-4, 0),
    "model_save_interval": 1_000_000,
}

_mujoco = {
    "total_steps": 1_000_000,
    "num_envs": 8,
    "rollout": 2048,
    "epochs": 10,
    "entropy_factor": 0,
    "vest_clip": None,
    "log_std_init": -0.5,
    "recompute_advantages": True,
    "adam_actor_alpha": LinearSchedule(3e-4, 0),
    "adam_critic_alpha": LinearSchedule(3e-4, 0),
    "model_save_interval": 100_000,
}
hopper_cfg = {**_mujoco, "environment": "Hopper-v5"}
walker2d_cfg = {**_mujoco, "environment": "Walker2d-v5"}
half_cheetah_cfg = {**_mujoco, "environment": "HalfCheetah-v5"}
