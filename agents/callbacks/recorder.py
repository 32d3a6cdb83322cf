"""Short clips of the present policy, for TensorBoard."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from agents.acting.policy import Policy
from agents.collect.evaluation import play
from agents.envs.source import EnvSource
from agents.envs.video import Camera, find_ffmpeg, pace, video_file
from agents.system.seeding import Stream, derive_seed, seeded

# These keep a clip to a few megabytes of the event file.
_MAX_FRAMES, _MAX_FPS, _MAX_SIDE = 200, 25, 320


class VideoRecorder:
    """Films on an environment of its own, always from the same start, so that clips compare.

    It works under `seeded`, since some environments draw from the global generators.
    """

    def __init__(self, source: EnvSource, seed: int) -> None:
        find_ffmpeg()
        self._source, self._closing = source, ExitStack()
        self._seed = derive_seed(seed, Stream.VIDEO)
        with seeded(self._seed):
            self._env = self._closing.enter_context(source.make_for_video())

    def gif(self, policy: Policy, max_steps: float | None = None) -> bytes:
        """One episode without exploration, or the start of a long one."""
        stride, fps = pace(self._env, _MAX_FPS)
        steps = (_MAX_FRAMES - 1) * stride
        cap = min(steps, int(max_steps or steps))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "clip.gif")
            with video_file(path, fps, _MAX_SIDE) as take, seeded(self._seed):
                camera = Camera(take, stride)
                play(policy, self._source, self._env, 1, self._seed, max_steps=cap, camera=camera)
            return path.read_bytes()

    def close(self) -> None:
        self._closing.close()
