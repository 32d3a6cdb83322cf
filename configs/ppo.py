"""PPO's presets: tasks, with the few keys that each needs beside the defaults."""

from typing import Any

import gymnasium

from agents.config import LinearSchedule, RolloutInverseTimeDecay

# The main job. Its keys are all given, so that its speed and score compare across versions.
reaching_dot_cfg = {
    "environment": "agents/ReachingDot-v0",
    "total_steps": 200_000,
    "num_envs": 1,
    "rollout": 1024,
    "epochs": 3,
    "batchsize": 64,
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "vest_clip": 0.2,
    "entropy_factor": 1e-3,
    "log_std_init": 0.0,
    "exploration_repeat": 1,
    "center_rewards": False,
    "adam_actor_alpha": RolloutInverseTimeDecay(3e-4, 50_000, 1.0),
    "adam_critic_alpha": RolloutInverseTimeDecay(3e-4, 50_000, 1.0),
}

cartpole_cfg = {"environment": "CartPole-v1", "total_steps": 99_840}
pendulum_cfg = {"environment": "Pendulum-v1", "total_steps": 198_656}

_long = {"model_save_interval": 100_000}
mountain_car_cfg = {**_long, "environment": "MountainCar-v0", "total_steps": 500_000}
taxi_cfg = {
    **_long,
    "environment": "Taxi-v4" if "Taxi-v4" in gymnasium.registry else "Taxi-v3",
    "action_mask": True,
    "total_steps": 400_000,
}
blind_cartpole_cfg = {
    **_long,
    "environment": "agents/BlindCartPole-v0",
    "memory": "gru",
    "total_steps": 300_000,
}
dispatch_cfg = {
    **_long,
    "environment": "agents/Dispatch-v0",
    "sets": {"jobs": "present"},
    "choose_from": "jobs",
}
lunar_lander_cfg = {**_long, "environment": "LunarLander-v3", "total_steps": 1_000_000}
hopper_cfg = {**_long, "environment": "Hopper-v5", "total_steps": 1_000_000}
walker2d_cfg = {**hopper_cfg, "environment": "Walker2d-v5"}
half_cheetah_cfg = {**hopper_cfg, "environment": "HalfCheetah-v5"}

tictactoe_cfg = {
    **_long,
    "environment": "pettingzoo.classic.tictactoe_v3:env",
    "total_steps": 700_000,
    "hidden_sizes": (128, 128),
    "activation": "relu",
    "gae_lambda": 0.7,
    "entropy_factor": 0.2,
}


def column_features(shapes: list[Any]) -> Any:
    """The same filters read every cell, so a threat that is learned once is known everywhere."""
    from keras import Input, Model, layers

    inputs = [Input(shape) for shape in shapes]
    x = layers.Rescaling(1, -0.2)(inputs[1])  # so that an empty cell differs from the padding
    for size in (5, 3):
        x = layers.Conv2D(32, size, padding="same", activation="relu")(x)
    return Model(inputs, layers.Flatten()(layers.MaxPooling2D((6, 1))(x)))


def column_scores(shape: Any, columns: int) -> Any:
    from keras import Input, Sequential, layers

    each = [layers.Dense(32, "relu"), layers.Dense(1, kernel_initializer="zeros")]
    return Sequential([Input(shape), layers.Reshape((columns, -1)), *each, layers.Flatten()])


connect_four_cfg = {
    "environment": "pettingzoo.classic.connect_four_v3:env",
    "total_steps": 2_400_000,
    "model_save_interval": 500_000,
    "encoder_model": column_features,
    "actor_model": column_scores,
    "activation": "relu",
    "epochs": 4,
    "gae_lambda": 0.7,
    "entropy_factor": 0.2,
    "learning_rate": LinearSchedule(2e-3, 0),
}
simple_spread_cfg = {**_long, "environment": "mpe2.simple_spread_v4:parallel_env"}

# The published settings. A lost life does not end the episode, so the logs have whole games.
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
    "gamma": 0.99,
    "hidden_sizes": (),  # the CNN ends in a layer of 512
    "ppo_clip": 0.1,
    "vest_clip": 0.1,
    "value_loss_factor": 0.5,
    "actor_regloss_factor": 0,
    "critic_regloss_factor": 0,
    "adam_actor_alpha": LinearSchedule(2.5e-4, 0),
    "adam_critic_alpha": LinearSchedule(2.5e-4, 0),
    "model_save_interval": 1_000_000,
}
