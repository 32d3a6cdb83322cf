"""A trained policy on its own: raw observations in, the environment's actions out."""

from typing import Any

import numpy as np

from agents.acting.actions import ActionLayout
from agents.acting.behaviour import Behaviour, Exploration, Network, blank_memory
from agents.envs.normalizer import Scaling
from agents.envs.observations import ObservationLayout


class Policy:
    """`policy(observation) -> action`, for one observation at a time."""

    def __init__(
        self,
        observations: ObservationLayout,
        actions: ActionLayout,
        scaling: Scaling,
        network: Network,
        log_std: np.ndarray,
        noise_memory: float = 0.0,
    ) -> None:
        self.observation_space, self.action_space = observations.space, actions.space
        self._observations, self._actions = observations, actions
        exploration = Exploration(np.exp(log_std), noise_memory)
        self._behaviour = Behaviour(actions, scaling, exploration, network)
        self.reset()

    def __call__(self, observation: Any) -> Any:
        """The deterministic action."""
        return self._act(observation, None)

    def sample(self, observation: Any, rng: np.random.Generator) -> Any:
        """An action with the noise of training."""
        return self._act(observation, self._behaviour.draw(rng, 1))

    def reset(self) -> None:
        """Start an episode. Until then, Ornstein-Uhlenbeck noise carries over from step to step."""
        self._memory = blank_memory(self._actions, 1)

    def _act(self, observation: Any, noise: np.ndarray | None) -> Any:
        parts = tuple([part[None] for part in self._observations.encode(observation)])
        action, self._memory = self._behaviour.act(parts, self._memory, noise)
        return self._actions.to_env(action)[0]
