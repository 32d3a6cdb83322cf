import sys
import tracemalloc

import numpy as np
import psutil
import pytest

from agents.acting.controller import Controller
from agents.collect.evaluation import play
from agents.envs import video
from agents.envs.source import EnvSource
from agents.envs.video import Camera, pace, video_file
from agents.errors import RunError, UsageError
from tests.films import Clock, times, watch

pytest.importorskip("imageio_ffmpeg")
FRAME = np.zeros((8, 8, 3), np.uint8)


def film(path, env, stride=1, **options):
    with video_file(path, 10, **options) as take:
        idle = Controller(lambda observation: [0], env.action_space)
        play(idle, EnvSource(env), env, 1, 0, camera=Camera(take, stride))


@pytest.mark.parametrize("name", ["clip.mp4", "clip.gif", "new/-a b:'é %d.MP4"])
def test_a_video_has_each_frame_in_order_and_in_colour(tmp_path, name):
    film(tmp_path / name, Clock())
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / name]
    frames, fps = watch(tmp_path / name)
    assert (times(frames), fps) == ([0, 1, 2, 3, 4, 5, 6], 10)


def test_a_stride_keeps_the_first_and_the_last_frame(tmp_path):
    film(tmp_path / "clip.gif", Clock(length=7), stride=3)
    assert times(watch(tmp_path / "clip.gif")[0]) == [0, 3, 6, 7]


@pytest.mark.parametrize(
    ("render_fps", "expected"), [(20, (1, 20)), (50, (1, 50)), (120, (3, 40)), (None, (1, 30))]
)
def test_a_video_plays_in_real_time(render_fps, expected):
    env = Clock()
    env.metadata = {"render_fps": render_fps}
    assert pace(env, 50) == expected


@pytest.mark.parametrize(("max_side", "shape"), [(7, (5, 7)), (100, (15, 21))])
def test_frames_shrink_to_fit_and_never_grow(tmp_path, max_side, shape):
    film(tmp_path / "clip.gif", Clock(), max_side=max_side)
    assert watch(tmp_path / "clip.gif")[0].shape[1:3] == shape


@pytest.mark.parametrize("name", ["long.mp4", "long.gif"])
def test_neither_we_nor_ffmpeg_keep_frames(tmp_path, name):
    frame, others = np.zeros((200, 200, 3), np.uint8), psutil.Process().children()
    tracemalloc.start()
    try:
        with video_file(tmp_path / name, 10) as take:
            (ffmpeg,) = set(psutil.Process().children()) - set(others)
            sizes = []
            for _ in range(2):
                for shade in range(250):
                    take(frame + shade)
                sizes.append(ffmpeg.memory_info().rss)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20 * frame.nbytes
    assert sizes[1] - sizes[0] < 60 * frame.nbytes


def test_an_interrupted_video_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "clip.mp4"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), video_file(path, 10) as take:
        take(FRAME)
        raise KeyboardInterrupt
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_a_failure_of_ffmpeg_is_reported_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setitem(video._ENCODINGS, ".mp4", ("null", "-c:v absent -f mp4"))
    with pytest.raises(RunError, match=r"ffmpeg could not write .*absent"):
        film(tmp_path / "clip.mp4", Clock(length=500))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "message"), [("clip.avi", r"\.mp4 or \.gif"), ("file/clip.gif", "cannot be written")]
)
def test_a_bad_name_is_refused(tmp_path, name, message):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match=message):
        film(tmp_path / name, Clock())


def test_a_missing_extra_prints_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(UsageError, match=r'pip install "\.\[video\]"'):
        film(tmp_path / "clip.gif", Clock())
