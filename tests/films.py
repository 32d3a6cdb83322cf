"""An environment whose pictures tell its time, and a reader of what was filmed."""

import random

import numpy as np
import pytest

from tests.probes import Counting


class Clock(Counting):
    """Red is 20 times the step. The odd sides are ones that mp4 cannot hold as they are."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, render_mode=None, length=6):
        super().__init__(length)
        self.render_mode = render_mode

    def render(self):
        return np.full((15, 21, 3), [20 * self.time % 256, 200, 40], np.uint8)


class Careless(Clock):
    """Draws from the global generators, both to step and to render."""

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + np.random.random() + random.random(), *rest

    def render(self):
        np.random.random(), random.random()
        return super().render()


def watch(path):
    """A video's frames `[T, H, W, 3]`, and its frames a second."""
    reader = pytest.importorskip("imageio_ffmpeg").read_frames(str(path))
    about = next(reader)
    shape = (*about["size"][::-1], 3)
    return np.array([np.frombuffer(x, np.uint8).reshape(shape) for x in reader]), about["fps"]


def times(frames):
    """The step that each of a `Clock`'s frames shows."""
    np.testing.assert_allclose(frames[:, 4, 4, 1:], [[200, 40]] * len(frames), atol=6)
    return np.rint(frames[:, 4, 4, 0] / 20).astype(int).tolist()
