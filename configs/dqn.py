"""DQN's presets: tasks, with the few keys that each needs beside the defaults."""

import gymnasium

from agents.config import LinearSchedule

cartpole_cfg = {"environment": "CartPole-v1", "total_steps": 50_000}
acrobot_cfg = {"environment": "Acrobot-v1", "total_steps": 100_000}
mountain_car_cfg = {"environment": "MountainCar-v0", "total_steps": 120_000}
lunar_lander_cfg = {"environment": "LunarLander-v3", "total_steps": 100_000}
taxi_cfg = {
    "environment": "Taxi-v4" if "Taxi-v4" in gymnasium.registry else "Taxi-v3",
    "action_mask": True,
    "total_steps": 100_000,
}
bit_flip_cfg = {"environment": "agents/BitFlip-v0", "hindsight": True, "total_steps": 100_000}

# The published settings. A lost life does not end the episode, so the logs have whole games.
atari_cfg = {
    "environment": "ALE/Breakout-v5",
    "env_kwargs": {"frameskip": 1},  # the wrapper skips frames itself, and pools the last two
    "env_wrappers": ["gymnasium.wrappers:AtariPreprocessing"],
    "frame_stack": 4,
    "clip_eplength": 27_000,
    "reward_transform": lambda reward: (reward > 0) - (reward < 0),
    "normalize_rewards": False,  # their signs have no unit
    "total_steps": 10_000_000,
    "hidden_sizes": (),  # the CNN ends in a layer of 512
    "batchsize": 32,
    "gamma": 0.99,
    "transitions_per_step": 4,
    "warmup_steps": 20_000,
    "n_step": 3,
    "target_update_interval": 8000,
    "exploration_rate": LinearSchedule(1.0, 0.01, 250_000),
    "adam_critic_alpha": 1e-4,
    "adam_critic_epsilon": 1.5e-4,
    "eval_interval": None,
    "model_save_interval": 1_000_000,
}
