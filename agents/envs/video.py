"""Episodes as mp4 or gif. Frames go straight to ffmpeg, so memory does not grow with length."""

import math
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from agents.envs.batch import EnvBatch
from agents.envs.rendering import frame_of
from agents.errors import RunError, UsageError, missing_extra
from agents.system.processes import start_shielded
from agents.system.storage import replacing

# Browsers slow down a gif that has more.
MAX_FPS = 50
_USUAL_FPS = 30
# suffix: (filters, options)
_ENCODINGS = {
    # Players want 4:2:0 colour, and that wants even sides.
    ".mp4": ("pad=ceil(iw/2)*2:ceil(ih/2)*2", "-c:v libx264 -pix_fmt yuv420p -f mp4"),
    # A palette for each frame: with one for all, ffmpeg would hold them all until the end.
    ".gif": (
        "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none",
        "-f gif",
    ),
}


def find_ffmpeg() -> str:
    try:
        import imageio_ffmpeg
    except ImportError:
        raise missing_extra("video", "Writing video") from None
    return imageio_ffmpeg.get_ffmpeg_exe()


def pace(env: Any, max_fps: float) -> tuple[int, float]:
    """(steps a frame, frames a second) of a video that plays in real time."""
    steps_per_second = env.metadata.get("render_fps") or _USUAL_FPS
    stride = math.ceil(steps_per_second / max_fps)
    return stride, steps_per_second / stride


@dataclass(frozen=True)
class Camera:
    """Hands over the first and last frame of each episode, and every `stride`-th between."""

    take: Callable[[np.ndarray], None]
    stride: int

    def watch(self, batch: EnvBatch, row: int, steps: int, is_over: bool = False) -> None:
        if is_over or steps % self.stride == 0:
            self.take(frame_of(batch, row))


@contextmanager
def video_file(
    path: Path, fps: float, max_side: int | None = None
) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that takes frames. The file appears once it is complete."""
    if path.suffix.lower() not in _ENCODINGS or path.is_dir():
        raise UsageError(f"{path} cannot be a video. Name a file that ends in .mp4 or .gif.")
    filters, options = _ENCODINGS[path.suffix.lower()]
    if max_side:
        fit = f"'min(iw,{max_side})':'min(ih,{max_side})':force_original_aspect_ratio=decrease"
        filters = f"scale={fit}:flags=area,{filters}"
    # Each frame is a PPM image with its own size, and ffmpeg scales it to that of the first.
    command = [find_ffmpeg(), *f"-y -v error -f ppm_pipe -framerate {fps} -i -".split()]
    command += ["-vf", filters, *options.split()]
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = stack.enter_context(replacing(path))
        except OSError as error:
            raise UsageError(f"{path} cannot be written ({error}). Choose another.") from None
        complaints = stack.enter_context(tempfile.TemporaryFile())
        ffmpeg = start_shielded(
            [*command, f"file:{partial.name}"],
            stdin=subprocess.PIPE,
            stderr=complaints,
        )
        pipe, frames = ffmpeg.stdin, 0
        assert pipe is not None

        def take(frame: np.ndarray) -> None:
            nonlocal frames
            frames += 1
            pipe.write(b"P6 %d %d 255\n" % (frame.shape[1], frame.shape[0]) + frame.tobytes())

        try:
            yield take
        finally:
            with suppress(BrokenPipeError):
                pipe.close()
            if ffmpeg.wait() and frames:
                complaints.seek(0)
                reason = " ".join(complaints.read().decode(errors="replace").splitlines()[:2])
                raise RunError(f"ffmpeg could not write {path} ({reason}).") from None
