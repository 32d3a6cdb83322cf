"""A compiled environment as an ordinary Gymnasium one, for evaluation and checks."""

from typing import Any

import gymnasium
import numpy as np
import tensorflow as tf

from agents.envs.compiled import CompiledEnv


class CompiledView(gymnasium.Env[Any, Any]):
    """Steps a batch of one."""

    def __init__(self, compiled: CompiledEnv) -> None:
        self.compiled = compiled
        self.observation_space = compiled.observation_space
        self.action_space = compiled.action_space
        self._reset = tf.function(lambda seed: compiled.reset(1, seed), autograph=False)
        self._step = tf.function(compiled.step, autograph=False)
        self._observe = tf.function(compiled.observe, autograph=False)
        self._state: Any = None
        if compiled.action_masks:
            masks = tf.function(compiled.action_masks, autograph=False)
            self.action_masks = lambda: masks(self._state).numpy()[0]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self._reset(self._next_seed())
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        dtype = np.float32 if isinstance(self.action_space, gymnasium.spaces.Box) else np.int32
        step = self._step(self._state, np.asarray(action, dtype)[None], self._next_seed())
        self._state = step.state
        costs = {} if step.cost is None else {"cost": step.cost}
        info = tf.nest.map_structure(lambda cost: cost.numpy().item(), costs)
        reward, terminated = step.reward.numpy().item(), bool(step.terminated.numpy().item())
        return self._observation(), reward, terminated, False, info

    def _next_seed(self) -> np.ndarray:
        return self.np_random.integers(2**31, size=2, dtype=np.int32)

    def _observation(self) -> np.ndarray:
        return np.array(self._observe(self._state).numpy()[0], self.observation_space.dtype)
