"""How far a run has come."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from agents.system.storage import State

# The columns of progress.csv. None stands for an empty cell.
Logs = dict[str, Any]


@dataclass
class Progress:
    step: int = 0
    iteration: int = 0
    wall_seconds: float = 0.0
    # JSON values that callbacks keep across a resume, such as the best score so far.
    notes: dict[str, Any] = field(default_factory=dict)
    # Of the latest iteration, and not saved.
    previous_step: int = 0
    histograms: dict[str, np.ndarray] = field(default_factory=dict)

    def passed(self, interval: float | None) -> bool:
        """Whether the latest iteration reached a multiple of `interval` steps."""
        return bool(interval and self.step // interval > self.previous_step // interval)

    def state(self) -> State:
        counters = {name: getattr(self, name) for name in ("step", "iteration", "wall_seconds")}
        return {**counters, "notes": json.dumps(self.notes)}

    def restore(self, state: State) -> None:
        self.step = self.previous_step = int(state["step"])
        self.iteration, self.wall_seconds = int(state["iteration"]), float(state["wall_seconds"])
        self.notes = json.loads(str(state["notes"]))
