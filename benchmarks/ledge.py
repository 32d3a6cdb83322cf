"""A task that pays only at its end, and a rule that gets there slowly."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

SIDE, WIDTH, LIMIT = 20, 3, 100
_MOVES = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])


class Ledge(gymnasium.Env[np.ndarray, Any]):
    """A ledge runs east, north and then west. An action is a step or a stride in a direction.

    Falling off ends the episode. The far end pays 1, less a hundredth for each action taken.
    """

    observation_space = spaces.Box(-1, 2, (3,))
    action_space = spaces.Discrete(8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.place, self.time = self.np_random.integers(WIDTH, size=2), 0
        return self._seen(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, Any]:
        self.place, self.time = self.place + _MOVES[action % 4] * (1 + action // 4), self.time + 1
        x, y = self.place.tolist()
        is_on = 0 <= x <= SIDE and 0 <= y <= SIDE and (y < WIDTH or max(x, y) > SIDE - WIDTH)
        has_arrived = is_on and x < WIDTH <= y
        is_over = has_arrived or not is_on or self.time == LIMIT
        return self._seen(), has_arrived * (1 - self.time / LIMIT), is_over, False, {}

    def _seen(self) -> np.ndarray:
        return np.array([*self.place / SIDE, self.time / LIMIT], np.float32)


def creep(observation: np.ndarray) -> int:
    """Along the ledge, and never a stride."""
    x, y = np.rint(observation[:2] * SIDE)
    if y >= SIDE - 1:
        return 2
    return 1 if x >= SIDE - 1 or y > SIDE - WIDTH else 0
