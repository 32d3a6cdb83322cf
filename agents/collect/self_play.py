"""What the rollouts of a game add: the pool, and which episodes say how well the policy plays."""

from dataclasses import replace

from agents.collect.episodes import Episodes
from agents.collect.transitions import Request, Transitions, combined
from agents.games.match import Rival, Seating
from agents.games.pool import Pool
from agents.system.storage import State

VS_EARLIER = "return_vs_earlier"


class SelfPlay:
    """Against itself a policy wins as often as it loses, whatever it has learned."""

    def __init__(self, seating: Seating, num_envs: int) -> None:
        self._seating, self.pool, self._vs_earlier = seating, Pool(), Episodes(num_envs, False)
        self.figures: dict[str, float | None] = {}

    def with_earlier(self, request: Request) -> Request:
        if not self._seating.self_play:
            return request
        if not request.behaviour.description.exploration.uniform:
            self.pool.offer(request.step, request.behaviour)
        return replace(request, earlier=self.pool.behaviours(request.behaviour))

    def scored(self, played: Transitions) -> Transitions:
        """The steps of the episodes that the logs count."""
        if self._seating.self_play:
            self._vs_earlier.add(played.against(Rival.EARLIER))
            self.figures = {VS_EARLIER: self._vs_earlier.finished.means()[0]}
        return played.against(Rival.FIXED if self._seating.competes else Rival.LATEST)

    def drop(self, rows: list[int]) -> None:
        self._vs_earlier.drop(rows)

    def state(self) -> State:
        return {"pool": self.pool.state(), "vs_earlier": self._vs_earlier.state()}

    def restore(self, state: State) -> None:
        self.pool.restore(state["pool"])
        self._vs_earlier.restore(state["vs_earlier"])


def trimmed(played: Transitions) -> Transitions:
    """Without the times at which no seat has a step."""
    length = int(played.valid.sum(axis=0).max())
    played = combined(lambda arrays: arrays[0][:length], [played])
    played.cost[:] = float("nan")  # no cost is read from a game
    return played
