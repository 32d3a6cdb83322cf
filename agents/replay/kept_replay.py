"""The part of replay that holds demonstrations, which nothing writes over."""

from collections.abc import Callable

from agents.collect.transitions import Transitions
from agents.replay.store import Replay
from agents.system.storage import State


class KeptReplay:
    def __init__(self, of_size: Callable[[int], Replay]) -> None:
        self._of_size, self.replay = of_size, of_size(1)

    def fill(self, steps: Transitions) -> None:
        self.replay = self._of_size(max(steps.reward.size, 1))
        if steps.reward.size:
            self.replay.add(steps)

    def state(self) -> State:
        return self.replay.state()

    def restore(self, state: State) -> None:
        self.replay = self._of_size(max(int(state["added"]), 1))
        self.replay.restore(state)
