"""CartPole without its velocities, which takes memory to balance."""

from typing import Any

from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv


class BlindCartPoleEnv(CartPoleEnv):
    """The observation is the cart's position and the pole's angle."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        whole: Any = self.observation_space
        self.observation_space = spaces.Box(whole.low[::2], whole.high[::2])

    def reset(self, **options: Any) -> Any:
        observation, info = super().reset(**options)
        return observation[::2].copy(), info

    def step(self, action: Any) -> Any:
        observation, *rest = super().step(action)
        return observation[::2].copy(), *rest
