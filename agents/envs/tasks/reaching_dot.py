"""ReachingDot: walk to a goal on a plane."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from agents.envs.tasks.canvas import Canvas

START_RANGE, EDGE, GOAL_RADIUS, PRIZE = 16, 32.0, 2.0, 100.0


class ReachingDotEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """The observation is (goal x, goal y, agent x, agent y), and the action moves the agent."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = spaces.Box(-EDGE - 1, EDGE + 1, (4,), np.float32)
        self.action_space = spaces.Box(-1, 1, (2,), np.float32)
        self.state = np.zeros(4, np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.state = self.np_random.integers(-START_RANGE, START_RANGE, 4).astype(np.float32)
        return self.state.copy(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, Any]:
        self.state[2:] += np.clip(action, -1, 1)
        goal_x, goal_y, x, y = self.state.tolist()
        distance = math.hypot(goal_x - x, goal_y - y)
        reached, outside = distance <= GOAL_RADIUS, max(abs(x), abs(y)) > EDGE
        reward = PRIZE if reached else -PRIZE if outside else -distance / EDGE
        return self.state.copy(), reward, reached or outside, False, {}

    def render(self) -> Any:
        canvas = Canvas(EDGE)
        canvas.disc(self.state[:2], GOAL_RADIUS, (46, 160, 67))
        canvas.disc(self.state[2:], 1.2, (31, 111, 235))
        return canvas.image
