import os
import random
import sys

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agents.callbacks.recorder import VideoRecorder
from agents.errors import UsageError
from tests.films import Careless, Clock, times, watch
from tests.small import assert_same, small

pytest.importorskip("imageio_ffmpeg")


def frames_of(gif, folder):
    (folder / "clip.gif").write_bytes(gif)
    return watch(folder / "clip.gif")[0]


@pytest.mark.usefixtures("eager")
def test_tensorboard_gets_clips_and_training_goes_as_without_them(tmp_path):
    def trained(run_dir, **keys):
        np.random.seed(0), random.seed(0)
        agent = small(run_dir=run_dir, environment=Careless, total_steps=48, **keys)
        agent.learn()
        return agent.get_weights(), agent.normalizer.state(), np.random.random(), random.random()

    assert_same(trained(tmp_path / "run", video_interval=20, save_models=False), trained(None))
    clips = EventAccumulator(str(tmp_path / "run")).Reload().Images("evaluation/video")
    assert [(clip.step, clip.width, clip.height) for clip in clips] == [(32, 21, 15), (48, 21, 15)]
    assert times(frames_of(clips[0].encoded_image_string, tmp_path)) == [0, 1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(("keys", "frames"), [({}, 200), ({"clip_eplength": 4}, 5)])
def test_the_clip_of_an_endless_episode_ends(tmp_path, keys, frames):
    agent = small(environment=lambda: Clock(length=np.inf))
    gif = VideoRecorder(agent.source, 0).gif(agent.policy(), keys.get("clip_eplength"))
    assert len(frames_of(gif, tmp_path)) == frames


def test_an_environment_that_cannot_render_is_refused_before_training(tmp_path):
    with pytest.raises(UsageError, match="cannot render"):
        small(run_dir=tmp_path / "run", video_interval=1000).learn()
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_render_without_a_display_is_refused_before_training(tmp_path, monkeypatch):
    for name in {"DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"} & set(os.environ):
        monkeypatch.delenv(name)
    with pytest.raises(UsageError, match="no display"):
        small(run_dir=tmp_path / "run", environment="agents/ReachingDot-v0", render=True).learn()
    assert not list(tmp_path.iterdir())
