"""Our tasks in TensorFlow. Each is tested step by step against its Gymnasium form."""

import math
from typing import Any

import gymnasium
import tensorflow as tf

from agents.envs.compiled import CompiledEnv, Step
from agents.envs.tasks import point_circle, reaching_dot


class _Twin(CompiledEnv):
    """Takes its spaces and time limit from the Gymnasium form."""

    id: str

    def __init__(self) -> None:
        plain: Any = gymnasium.make(self.id)
        self.observation_space, self.action_space = plain.observation_space, plain.action_space
        self.max_episode_steps = plain.spec.max_episode_steps


def _never(reward: tf.Tensor) -> tf.Tensor:
    return tf.zeros_like(reward, tf.bool)


class ReachingDot(_Twin):
    id = "agents/ReachingDot-v0"

    def reset(self, count: int, seed: tf.Tensor) -> tf.Tensor:
        limit = reaching_dot.START_RANGE
        return tf.floor(tf.random.stateless_uniform((count, 4), seed) * 2 * limit) - limit

    def step(self, state: tf.Tensor, action: tf.Tensor, seed: tf.Tensor) -> Step:
        goal, position = state[:, :2], state[:, 2:] + action
        distance = tf.sqrt(tf.reduce_sum(tf.square(goal - position), axis=1))
        reached = distance <= reaching_dot.GOAL_RADIUS
        outside = tf.reduce_max(tf.abs(position), axis=1) > reaching_dot.EDGE
        reward = tf.where(outside, -reaching_dot.PRIZE, -distance / reaching_dot.EDGE)
        reward = tf.where(reached, reaching_dot.PRIZE, reward)
        return Step(tf.concat([goal, position], axis=1), reward, reached | outside)


class PointCircle(_Twin):
    id = "agents/PointCircle-v0"

    def reset(self, count: int, seed: tf.Tensor) -> tf.Tensor:
        limit = point_circle.START_RANGE
        pose = tf.random.stateless_uniform((count, 3), seed, -limit, limit)
        return tf.pad(pose, [[0, 0], [0, 2]])

    def step(self, state: tf.Tensor, action: tf.Tensor, seed: tf.Tensor) -> Step:
        forward, turn = tf.unstack(action, axis=1)
        heading = state[:, 2] + point_circle.TURN_RATE * turn
        vx, vy = forward * tf.cos(heading), forward * tf.sin(heading)
        x, y = state[:, 0] + vx, state[:, 1] + vy
        reward = (x * vy - y * vx) / (1 + tf.abs(tf.sqrt(x * x + y * y) - point_circle.RADIUS))
        cost = tf.cast(tf.abs(x) >= point_circle.STRIP, tf.float32)
        return Step(tf.stack([x, y, heading, vx, vy], axis=1), reward, _never(reward), cost)

    def observe(self, state: tf.Tensor) -> tf.Tensor:
        x, y, heading, vx, vy = tf.unstack(state, axis=1)
        return tf.stack([x, y, tf.cos(heading), tf.sin(heading), vx, vy], axis=1)


class CartPole(_Twin):
    id = "agents/CartPole-v1"
    GRAVITY, PUSH, TICK = 9.8, 10.0, 0.02
    POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
    MAX_POSITION, MAX_ANGLE = 2.4, math.radians(12)

    def reset(self, count: int, seed: tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_uniform((count, 4), seed, -0.05, 0.05)

    def step(self, state: tf.Tensor, action: tf.Tensor, seed: tf.Tensor) -> Step:
        _, speed, angle, spin = tf.unstack(state, axis=1)
        sin, cos = tf.sin(angle), tf.cos(angle)
        pole_share = self.POLE_MASS / self.TOTAL_MASS
        push = tf.where(action == 1, self.PUSH, -self.PUSH) / self.TOTAL_MASS
        drive = push + pole_share * self.HALF_LENGTH * spin * spin * sin
        inertia = self.HALF_LENGTH * (4 / 3 - pole_share * cos * cos)
        spin_rate = (self.GRAVITY * sin - drive * cos) / inertia
        speed_rate = drive - pole_share * self.HALF_LENGTH * spin_rate * cos
        state += self.TICK * tf.stack([speed, speed_rate, spin, spin_rate], axis=1)
        fell = (tf.abs(state[:, 0]) > self.MAX_POSITION) | (tf.abs(state[:, 2]) > self.MAX_ANGLE)
        return Step(state, tf.ones_like(speed), fell)


class Pendulum(_Twin):
    id = "agents/Pendulum-v1"
    GRAVITY, TICK, MAX_SPIN = 10.0, 0.05, 8.0

    def reset(self, count: int, seed: tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_uniform((count, 2), seed, -1, 1) * [math.pi, 1]

    def step(self, state: tf.Tensor, action: tf.Tensor, seed: tf.Tensor) -> Step:
        angle, spin, torque = state[:, 0], state[:, 1], action[:, 0]
        from_upright = (angle + math.pi) % (2 * math.pi) - math.pi
        reward = -(from_upright**2 + 0.1 * spin**2 + 0.001 * torque**2)
        spin += self.TICK * (1.5 * self.GRAVITY * tf.sin(angle) + 3 * torque)
        spin = tf.clip_by_value(spin, -self.MAX_SPIN, self.MAX_SPIN)
        return Step(tf.stack([angle + self.TICK * spin, spin], axis=1), reward, _never(reward))

    def observe(self, state: tf.Tensor) -> tf.Tensor:
        angle, spin = tf.unstack(state, axis=1)
        return tf.stack([tf.cos(angle), tf.sin(angle), spin], axis=1)


class BlindCartPole(CartPole):
    id = "agents/BlindCartPole-v0"

    def observe(self, state: tf.Tensor) -> tf.Tensor:
        return state[:, ::2]
