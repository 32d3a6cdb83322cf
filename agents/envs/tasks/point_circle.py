"""PointCircle: run round a wide circle, at a cost for leaving a narrow strip (arXiv 1705.10528)."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from agents.envs.tasks.canvas import Canvas

START_RANGE, TURN_RATE, RADIUS, STRIP = 0.1, 0.25, 15.0, 2.5


class PointCircleEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """The observation is (x, y, cos heading, sin heading, vx, vy); the action (forward, turn)."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        high = np.array([np.inf, np.inf, 1, 1, 1, 1], np.float32)
        self.observation_space = spaces.Box(-high, high)
        self.action_space = spaces.Box(-1, 1, (2,), np.float32)
        self.state = np.zeros(5)  # x, y, heading, vx, vy

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.state = np.append(self.np_random.uniform(-START_RANGE, START_RANGE, 3), [0, 0])
        return self._observation(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, Any]:
        forward, turn = np.clip(action, -1, 1).tolist()
        heading = self.state[2] + TURN_RATE * turn
        vx, vy = forward * math.cos(heading), forward * math.sin(heading)
        x, y = self.state[0] + vx, self.state[1] + vy
        self.state = np.array([x, y, heading, vx, vy])
        reward = (x * vy - y * vx) / (1 + abs(math.hypot(x, y) - RADIUS))
        return self._observation(), float(reward), False, False, {"cost": float(abs(x) >= STRIP)}

    def render(self) -> Any:
        canvas = Canvas(RADIUS + 3)
        canvas.paint(np.abs(canvas.x) >= STRIP, (255, 226, 222))
        canvas.paint(np.abs(canvas.distance_to(np.zeros(2)) - RADIUS) < 0.15, (46, 160, 67))
        position, facing = self.state[:2], self._observation()[2:4]
        canvas.disc(position, 0.7, (31, 111, 235))
        canvas.disc(position + 0.7 * facing, 0.3, (10, 48, 105))
        return canvas.image

    def _observation(self) -> np.ndarray:
        x, y, heading, vx, vy = self.state
        return np.array([x, y, math.cos(heading), math.sin(heading), vx, vy], np.float32)
