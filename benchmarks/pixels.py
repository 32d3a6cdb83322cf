"""ReachingDot from pixels: `python -m agents.ppo --cfg benchmarks/pixels.py`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

SIDE = 21


def reaching_dot_pixels() -> gymnasium.Env[Any, Any]:
    """The goal is a red blob and the agent a blue one. The policy sees nothing else."""
    axis = np.linspace(-25, 25, SIDE)

    def draw(state: np.ndarray) -> np.ndarray:
        profiles = np.exp(-(((axis - state[:, None]) / 5) ** 2))
        image = np.zeros((SIDE, SIDE, 3), np.uint8)
        image[..., 0] = 255 * np.outer(profiles[1], profiles[0])
        image[..., 2] = 255 * np.outer(profiles[3], profiles[2])
        return image

    space = spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
    env = gymnasium.make("agents/ReachingDot-v0")
    return gymnasium.wrappers.TransformObservation(env, draw, space)


cfg = {
    "environment": "benchmarks.pixels:reaching_dot_pixels",
    "total_steps": 150_000,
    "num_envs": 8,
    "model_save_interval": None,
}
