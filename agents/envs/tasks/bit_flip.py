"""Flipping bits until they match a goal (arXiv 1707.01495), which random play never does."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


class BitFlipEnv(gymnasium.Env[Any, Any]):
    """An action flips one bit. Each step that misses the goal pays −1, and there are `bits`."""

    def __init__(self, bits: int = 20) -> None:
        self.observation_space = spaces.Dict(
            {name: spaces.MultiBinary(bits) for name in ("achieved_goal", "desired_goal")}
        )
        self.action_space = spaces.Discrete(bits)
        self._bits = bits

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._state, self._goal = self.np_random.integers(2, size=(2, self._bits), dtype=np.int8)
        if np.array_equal(self._state, self._goal):
            self._state[0] ^= 1
        self._steps = 0
        return self._observation(), {}

    def step(self, action: Any) -> Any:
        self._state[action] ^= 1
        self._steps += 1
        reward = float(self.compute_reward(self._state, self._goal, {}))
        reached = reward == 0
        is_late = self._steps >= self._bits and not reached
        return self._observation(), reward, reached, is_late, {"is_success": reached}

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def compute_terminated(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return (achieved_goal == desired_goal).all(axis=-1)

    def _observation(self) -> dict[str, np.ndarray]:
        return {"achieved_goal": self._state.copy(), "desired_goal": self._goal.copy()}
