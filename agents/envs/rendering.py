"""Pictures of an environment, and what a machine needs to draw or show them."""

import ctypes.util
import importlib.util
import os
import sys
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from agents.envs.batch import EnvBatch
from agents.envs.checked import EnvFailed
from agents.errors import AgentsError, UsageError, missing_extra, summary

HOW_TO_RENDER = (
    "It must list 'rgb_array' in metadata['render_modes'] and return an image from render(), "
    "and a function that makes it must take render_mode and pass it on."
)
_NO_SCREEN = "offscreen"
_INSTALL_GL = (
    "Without a display, MuJoCo needs OSMesa (apt install libosmesa6), or EGL and a GPU driver "
    "(MUJOCO_GL=egl)."
)


def frame_of(batch: EnvBatch, row: int = 0) -> np.ndarray:
    """The present picture, as uint8 `[H, W, 3]`. Grey and RGBA pictures are converted."""
    picture: Any = batch.render(row)
    frame = np.atleast_3d(np.asarray(picture))
    is_image = np.ndim(picture) in (2, 3) and frame.size and frame.shape[2] in (1, 3, 4)
    if not (is_image and frame.dtype.kind in "iu" and frame.min() >= 0 and frame.max() <= 255):
        found = f"{frame.dtype} {np.shape(picture)}" if np.ndim(picture) else repr(picture)[:40]
        raise UsageError(f"render() gave {found} instead of a uint8 image (height, width, 3).")
    return np.broadcast_to(frame[..., :3], (*frame.shape[:2], 3)).astype(np.uint8)


def check_draws(batch: Any, reset: Callable[[], Any], env: Any, name: str) -> None:
    """Draw one frame, so that what is missing shows now."""
    if not _has_display():
        os.environ.setdefault("SDL_VIDEODRIVER", _NO_SCREEN)  # or pygame prints errors as it looks
    is_mujoco = hasattr(env.unwrapped, "mujoco_renderer")
    if is_mujoco and not (_has_display() or os.environ.get("MUJOCO_GL")):
        # Left to itself, Gymnasium takes GLFW, which needs a display.
        library = next(filter(ctypes.util.find_library, ("OSMesa", "EGL")), None)
        if library is None:
            raise UsageError(f"{name} cannot render: there is no GL library. {_INSTALL_GL}")
        os.environ["MUJOCO_GL"] = library.lower()
    try:
        reset()
        frame_of(batch)
    except Exception as fault:
        error = fault.error if isinstance(fault, EnvFailed) else fault
        if isinstance(error, AgentsError):
            raise UsageError(f"{name} cannot render: {error} {HOW_TO_RENDER}") from None
        if isinstance(error, gymnasium.error.DependencyNotInstalled) and "pygame" in str(error):
            raise missing_extra("video", f"Drawing {name}") from None
        fix = _INSTALL_GL if is_mujoco else HOW_TO_RENDER
        raise UsageError(f"{name} cannot render ({summary(error)}). {fix}") from error


def check_window_can_open() -> None:
    if not _has_display() and os.environ.get("SDL_VIDEODRIVER", "") in ("", _NO_SCREEN):
        raise UsageError(
            "render opens a window, but there is no display: DISPLAY is not set. "
            "Set video_interval instead, and watch in TensorBoard."
        )
    if importlib.util.find_spec("pygame") is None:
        raise missing_extra("video", "render")


def _has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
