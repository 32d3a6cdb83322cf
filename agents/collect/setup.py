"""What is the same for all of a run's environments. It can be sent to a worker."""

from dataclasses import dataclass

from agents.envs.resumable import Resets
from agents.envs.source import EnvSource
from agents.games.match import Seating
from agents.spaces.task import Task


@dataclass(frozen=True)
class EnvSetup:
    source: EnvSource
    task: Task
    resets: Resets
    num_envs: int = 1
    is_batch: bool = False  # the source gives all of them at once
    render: bool = False
    has_replay: bool = False
    stacked_frames: int = 1  # in each image, by `frame_stack` or by a wrapper
    info_extras: tuple[str, ...] = ()  # entries of `info` that each step keeps among its extras
    seating: Seating | None = None  # of a game, whose seats `num_envs` counts

    @property
    def with_next_mask(self) -> bool:
        """Replay's targets take the best of the next allowed actions."""
        return self.has_replay and self.task.is_masked
