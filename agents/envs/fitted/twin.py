"""A fitted simulator as a compiled environment."""

from typing import Any

import tensorflow as tf

from agents.envs.compiled import CompiledEnv, Step
from agents.envs.fitted.dynamics import Dynamics
from agents.envs.fitted.simulator import FittedEnv


class FittedTwin(CompiledEnv):
    def __init__(self, plain: FittedEnv) -> None:
        self._dynamics = Dynamics(plain.about, plain.arrays, "trainers", tf.experimental.numpy)
        self.observation_space = plain.about.observation_space
        self.action_space = plain.action_space  # type: ignore[assignment]
        self.max_episode_steps = plain.about.length

    def reset(self, count: int, seed: Any) -> Any:
        starts, members = self._dynamics.arrays["starts"], self._dynamics.count
        draws = tf.random.stateless_uniform([count], seed, 0, len(starts) * members, tf.int32)
        return tf.gather(starts, draws // members), draws % members

    def step(self, state: Any, action: Any, seed: Any) -> Step:
        dynamics, (rows, member) = self._dynamics, state
        draws = tf.random.stateless_uniform((rows.shape[0], 2), seed)
        found = dynamics.step(rows, dynamics.move(action), member, draws)
        cost = found.cost if dynamics.about.has_cost else None
        return Step((found.state, member), found.reward - found.fine, found.terminated, cost)

    def observe(self, state: Any) -> Any:
        return self._dynamics.observe(state[0])
