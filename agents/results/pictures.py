"""What all our plots share. Matplotlib is an extra, so it is imported late."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from agents.errors import UsageError, missing_extra

_STYLE: Any = {
    "text.parse_math": False,  # a $ in a name is text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.fontsize": "small",
    "svg.hashsalt": "agents",
}


def check_can_plot(path: Path) -> None:
    try:
        from matplotlib.backend_bases import FigureCanvasBase
    except ModuleNotFoundError:
        raise missing_extra("plot", "--plot") from None
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise UsageError(f"--plot {path} names no image format. End it in .png, .svg or .pdf.")


def save_picture(draw: Callable[[], Any], path: Path) -> None:
    """`draw` gives a Matplotlib figure."""
    import matplotlib

    with matplotlib.rc_context(_STYLE):
        figure, path = draw(), path.expanduser()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            figure.savefig(path, dpi=130)
        except OSError as error:
            raise UsageError(f"{path} cannot be written ({error}). Choose another place.") from None
