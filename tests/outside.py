"""A carry and a batch of environments as a user would write them. Workers import this."""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from agents.acting.carries import Carry
from agents.envs import EnvBatch, Outcome
from agents.spaces.frames import Frames


@dataclass(frozen=True)
class Smoothing(Carry):
    """The applied action goes only a part of the way to the chosen one."""

    name, stage = "last_action", "action"
    share: float

    def width(self, actions):
        return actions.action_size

    def apply(self, held, value, xp):
        action = (1 - self.share) * held + self.share * value
        return action, action

    def as_layers(self, held, action):
        from keras import layers

        parts = [layers.Rescaling(1 - self.share)(held), layers.Rescaling(self.share)(action)]
        return (smooth := layers.Add()(parts)), layers.Identity()(smooth)


class Corridors(EnvBatch):
    """`tests.corridor.Corridor` as arrays. With `rests`, rows wait a step between episodes."""

    observation_space = spaces.Box(-99, 99, (2,), np.float32)
    action_space = spaces.Box(-1, 1, (1,), np.float32)
    num_envs = 4

    def __init__(self, rests=False):
        self.rests = rests

    def reset(self, seeds):
        self.rngs = list(map(np.random.default_rng, seeds))
        self.frames = Frames(self.task.observations, self.num_envs)
        self.shown, self.resting = np.zeros((4, 2), np.float32), np.zeros(4, bool)
        self.restart(list(range(4)))
        self.resting[:] = False

    def restart(self, rows):
        self.shown = self.shown.copy()
        self.shown[rows] = [(0, 3 + self.rngs[row].integers(5)) for row in rows]
        self.resting[rows] = self.rests
        self.observation = self.frames.first(self.shown, np.isin(range(4), rows))

    def step(self, actions):
        valid, self.resting = ~self.resting, np.zeros(4, bool)
        self.shown = self.shown + np.outer(valid, [1, 0]).astype(np.float32)
        self.observation, (time, length) = self.frames.encode(self.shown), self.shown.T
        ended, is_odd = time >= length, length % 2 == 1
        info = [{"cost": 0.5, "time": each} for each in time]
        ends = (ended & ~is_odd, ended & is_odd)
        return Outcome(self.observation, np.ones(4), *ends, info, valid if self.rests else ())

    def raw_observation(self, row):
        return self.shown[row]


def idle(observation):
    return np.zeros(1, np.float32)
