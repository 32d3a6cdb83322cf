"""DQN's presets. Copy one into a file of your own to change it."""

import gymnasium

from agents.config import LinearSchedule


def _over(steps: int, rate: float = 1e-3, final_epsilon: float = 0.02) -> dict[str, object]:
    """Explore for a fifth of the run, and settle as it ends. By default, two steps to an update."""
    return {
        "total_steps": steps,
        "transitions_per_step": 2,
        "exploration_rate": LinearSchedule(1.0, final_epsilon, fraction=0.2),
        "adam_critic_alpha": LinearSchedule(rate, 0),
    }


cartpole_cfg = {
    **_over(50_000),
    "environment": "CartPole-v1",
    "n_step": 5,
}

acrobot_cfg = {
    **_over(100_000),
    "environment": "Acrobot-v1",
    "transitions_per_step": 1,
    "n_step": 3,
    "exploration_repeat": 4,
    "huber_delta": 10,
}

mountain_car_cfg = {
    **_over(120_000, 2e-3),
    "environment": "MountainCar-v0",
    "exploration_repeat": 25,  # only a long push gets up the hill
    "n_step": 5,
    "target_update_interval": 100,
    "huber_delta": 10,
}

lunar_lander_cfg = {
    **_over(100_000),
    "environment": "LunarLander-v3",
    "n_step": 3,
    # Tuned for this task's own units. For another, leave both keys out.
    "normalize_observations": False,
    "normalize_rewards": False,
}

taxi_cfg = {
    **_over(100_000),
    "environment": "Taxi-v4" if "Taxi-v4" in gymnasium.registry else "Taxi-v3",
    "action_mask": True,
    "normalize_rewards": False,
    "hidden_sizes": (64, 64),
    "gamma": 0.95,
}

bit_flip_cfg = {
    **_over(100_000),
    "environment": "agents/BitFlip-v0",
    "hindsight": True,
    "normalize_rewards": False,  # they are 0 or -1
    "hidden_sizes": (256,),
    "gamma": 0.9,
}

# A lost life does not end the episode, so the logs have whole games' raw scores.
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
