"""`frame_stack` for a compiled environment."""

from typing import Any

import tensorflow as tf

from agents.envs.compiled import CompiledEnv, Step
from agents.spaces.nested import stacked


class CompiledFrames(CompiledEnv):
    """Its state is the inner one, and the latest observations `[B, count, ...]`."""

    def __init__(self, inner: CompiledEnv, count: int) -> None:
        self._inner, self._count = inner, count
        self.observation_space = stacked(inner.observation_space, count)
        self.action_space, self.max_episode_steps = inner.action_space, inner.max_episode_steps
        if inner.action_masks:
            self.action_masks = lambda state: inner.action_masks(state[0])

    def reset(self, count: int, seed: Any) -> Any:
        state = self._inner.reset(count, seed)
        return state, tf.stack([self._inner.observe(state)] * self._count, axis=1)

    def step(self, state: Any, action: Any, seed: Any) -> Step:
        step = self._inner.step(state[0], action, seed)
        frames = tf.concat([state[1][:, 1:], self._inner.observe(step.state)[:, None]], axis=1)
        return step._replace(state=(step.state, frames))

    def observe(self, state: Any) -> Any:
        return state[1]
