"""The part of replay that holds demonstrations, which nothing writes over."""

from collections.abc import Callable, Sequence

from agents.collect.transitions import Transitions
from agents.replay.store import Replay
from agents.system.storage import State


class KeptReplay:
    def __init__(self, of_size: Callable[[int], Replay]) -> None:
        self._of_size, self.replay = of_size, of_size(1)

    def fill(self, episodes: Sequence[Transitions]) -> None:
        self.replay = self._of_size(max(sum(episode.reward.size for episode in episodes), 1))
        for episode in episodes:
            self.replay.add(episode)

    def state(self) -> State:
        return self.replay.state()

    def restore(self, state: State) -> None:
        self.replay = self._of_size(max(int(state["added"]), 1))
        self.replay.restore(state)
