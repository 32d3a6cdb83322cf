import ctypes.util
import os
import sys
from unittest import mock

import gymnasium
import numpy as np
import pytest

from agents.envs.rendering import frame_of
from agents.envs.source import EnvSource
from agents.errors import UsageError
from tests.films import Clock
from tests.probes import Counting
from tests.shipping import python_without

DRAW = """
from agents.envs.source import EnvSource
with EnvSource(sys.argv[1]).make_for_video() as env:
    print(env.render().std())
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")


@pytest.fixture(autouse=True)
def no_display():
    with mock.patch.dict(os.environ):
        for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL", "SDL_VIDEODRIVER"):
            os.environ.pop(name, None)
        yield


def drawing(picture):
    env = Clock()
    env.render = lambda: picture
    return env


@pytest.mark.parametrize(
    ("picture", "colour"),
    [
        (np.full((4, 5), 7), [7, 7, 7]),
        (np.full((4, 5, 1), 7, np.uint8), [7, 7, 7]),
        (np.full((4, 5, 4), [1, 2, 3, 255], np.uint8), [1, 2, 3]),
    ],
)
def test_grey_and_rgba_pictures_become_rgb(picture, colour):
    expected = np.full((4, 5, 3), colour, np.uint8)
    np.testing.assert_array_equal(
        frame_of(mock.Mock(render=lambda row: picture)), expected, strict=True
    )


@pytest.mark.parametrize(
    "picture", [None, "text", np.ones((4, 5, 3)), np.full((4, 5, 3), 256), np.ones((3, 8, 8), int)]
)
def test_what_is_not_a_picture_is_refused(picture):
    with (
        pytest.raises(UsageError, match=r"cannot render: render\(\) gave .* uint8 image"),
        EnvSource(lambda: drawing(picture)).make_for_video(),
    ):
        pass


@pytest.mark.filterwarnings("ignore:.*render")
@pytest.mark.parametrize("environment", [Counting, lambda: gymnasium.make("agents/CartPole-v1")])
def test_an_environment_that_cannot_render_is_told_how_to(environment):
    with (
        pytest.raises(UsageError, match=r"cannot render.*must take render_mode"),
        EnvSource(environment).make_for_video(),
    ):
        pass


def test_pygame_draws_quietly_without_a_display():
    pytest.importorskip("pygame")
    result = python_without(["tensorflow"], DRAW, "CartPole-v1")
    assert result.stderr == ""
    assert float(result.stdout) > 5


def test_a_missing_pygame_prints_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    with (
        pytest.raises(UsageError, match=r'pip install "\.\[video\]"'),
        EnvSource("CartPole-v1").make_for_video(),
    ):
        pass


@on_linux
@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs libosmesa6")
def test_mujoco_draws_without_a_display():
    pytest.importorskip("mujoco")
    result = python_without(["tensorflow"], DRAW, "InvertedPendulum-v5")
    assert result.returncode == 0, result.stderr
    assert float(result.stdout) > 5


@on_linux
def test_a_missing_gl_library_is_named(monkeypatch):
    pytest.importorskip("mujoco")
    monkeypatch.setattr(ctypes.util, "find_library", lambda name: None)
    with (
        pytest.raises(UsageError, match=r"no GL library.*apt install libosmesa6"),
        EnvSource("InvertedPendulum-v5").make_for_video(),
    ):
        pass


@on_linux
def test_a_window_without_a_display_is_refused_also_after_filming():
    with EnvSource(Clock).make_for_video():
        pass
    with (
        pytest.raises(UsageError, match=r"no display.*video_interval"),
        EnvSource(Clock).make_in_window(),
    ):
        pass


def test_a_window_shows_each_step():
    pygame = pytest.importorskip("pygame")
    os.environ["SDL_VIDEODRIVER"] = "dummy"
    pygame.quit()
    with EnvSource(Clock).make_in_window() as env:
        env.reset()
        env.step(np.zeros(1, np.float32))
        assert pygame.display.get_surface().get_at((4, 4))[:3] == (20, 200, 40)
