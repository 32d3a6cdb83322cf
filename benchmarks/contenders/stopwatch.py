"""How every library's speed is taken."""

import time
from pathlib import Path

# Iterations that may still compile or fill caches.
_WARM_UP = 2


class Stopwatch:
    """Call `lap` after each update, with the steps so far."""

    def __init__(self, began: float) -> None:
        self._began = began
        self._laps: list[tuple[int, float]] = []

    @property
    def is_warm(self) -> bool:
        return len(self._laps) >= _WARM_UP

    def lap(self, steps: int) -> None:
        self._laps.append((steps, time.time()))

    def figures(self) -> dict[str, float]:
        (first_step, start), (last_step, end) = self._laps[_WARM_UP - 1], self._laps[-1]
        return {
            "steps_per_second": (last_step - first_step) / (end - start),
            "steady_seconds": end - start,
            "first_update": self._laps[0][1] - self._began,
            "megabytes": _peak_megabytes(),
        }


def _peak_megabytes() -> float:
    """This process's own. `getrusage` never gives less than the process that started it held."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024
