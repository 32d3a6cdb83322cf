"""A plant with a hidden state, which insists on a limit to its action's change."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from tests.probes import Drift


class Valve(Drift):
    observation_space = Dict(a_secret=Box(-np.inf, np.inf, (2,)), place=Drift.observation_space)

    def __init__(self, most=np.inf):
        self.most = most

    def reset(self, **options):
        self.last = None
        return self.seen(super().reset(**options)[0]), {}

    def step(self, action):
        assert self.last is None or (np.abs(np.float64(action) - self.last) <= self.most).all()
        self.last = np.float64(action)
        place, *rest = super().step(action)
        return self.seen(place), *rest

    def seen(self, place):
        return {"place": place, "a_secret": self.np_random.normal(100, 9, 2).astype(np.float32)}


def without_secret():
    space = Dict(place=Drift.observation_space)
    return gymnasium.wrappers.TransformObservation(Valve(), lambda x: {"place": x["place"]}, space)


def jumpy(observation):
    return np.float32([-1, 3] if observation["place"][2] % 0.2 < 0.1 else [3, -1])
