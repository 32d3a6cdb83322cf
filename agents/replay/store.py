"""A ring of raw transitions in host memory, which knows where episodes end."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from agents.collect.transitions import Transitions
from agents.replay.frame_store import FrameStore
from agents.replay.priorities import Priorities
from agents.spaces.observations import ObservationLayout, Parts
from agents.system.memory import check_fits
from agents.system.storage import State, in_order, numbered

_SIDES = ("observation", "next_observation")
_OPEN = 2**16 - 1  # in place of the steps that are left, until the episode ends


class Sample(NamedTuple):
    """Transitions drawn from replay."""

    observation: Any  # a tuple of parts
    action: Any
    reward: Any
    next_observation: Any
    terminated: Any
    weight: Any  # corrects for a draw that is not uniform
    next_mask: Any = ()  # what the next observation allows, if there are masks
    discount: Any = ()  # γ^k, if rows span k steps


class Replay:
    """Named columns, and images by their frames. With N environments, a row's next step is N on.

    Each row has its own next observation, so none can span a reset or the ring's seam. A row that
    is not valid keeps its place, and is never drawn.
    """

    def __init__(
        self,
        capacity: int,
        layout: ObservationLayout,
        action_size: int,
        prioritized: bool = False,
        mask_size: int = 0,
        stack: int | None = None,
        extras: Mapping[str, int] | None = None,
    ) -> None:
        """Each image is a `stack` of frames, by default those of the layout's `frame_stack`.

        `extras` has the width of each of the transitions' extras that is to be kept.
        """
        self._features, stack = int(bool(layout.features)), stack or layout.frame_stack
        blank = [part[0] for part in layout.allocate(1)]
        pictures = blank[self._features : layout.set_part(0)]
        images = [(x.shape, x.dtype, stack) for x in pictures]
        # The other parts are columns: their numbers, and what follows a side in their names.
        self._suffixes = {0: ""} if self._features else {}
        self._suffixes |= {x: f"_set{x}" for x in range(layout.set_part(0), len(blank))}
        row = {side + x: blank[part] for part, x in self._suffixes.items() for side in _SIDES}
        row |= {"action": np.zeros(action_size, np.float32), "reward": np.zeros((), np.float32)}
        row |= {"terminated": np.zeros((), bool), "valid": np.zeros((), bool)}
        row |= {"next_mask": np.zeros(mask_size, bool)} if mask_size else {}
        row |= {name: np.zeros(width, np.float32) for name, width in (extras or {}).items()}
        plain = sum(value.nbytes for value in row.values())
        self.sample_bytes = plain + 2 * sum(x.nbytes for x in pictures)
        self._row_bytes = plain + 2 + sum(FrameStore.row_bytes(*image) for image in images)
        what = f"A replay buffer of {capacity:,} transitions"
        fix = f"Lower buffer_size: a GB holds {10**9 // self._row_bytes:,}."
        check_fits(capacity * self._row_bytes, what, fix)
        self.columns = {k: np.zeros((capacity, *x.shape), x.dtype) for k, x in row.items()}
        self._images = [FrameStore(capacity, *image) for image in images]
        self._left = np.zeros(capacity, np.uint16)
        self._open_since = np.zeros(0, np.int64)  # for each environment, as a count of rows
        self.priorities = Priorities(capacity) if prioritized else None
        self.capacity, self._count = capacity, 0  # of the valid rows that it holds
        self._added = self.steps = 0  # the rows that it has been given, and the steps among them

    def __len__(self) -> int:
        return self._count

    @property
    def nbytes(self) -> int:
        """When it is full, apart from the first frame of each episode."""
        return self.capacity * self._row_bytes + (self.priorities.nbytes if self.priorities else 0)

    def add(self, transitions: Transitions) -> None:
        (steps, envs), count = transitions.reward.shape, transitions.reward.size
        valid = transitions.is_step
        self.steps += int(np.count_nonzero(valid))
        if "next_mask" in self.columns:  # without the next mask, a step's value is not known
            valid = valid & (transitions.terminated | transitions.next_mask.any(axis=2))
        ended = transitions.ended | ~valid
        follows = np.concatenate([self._goes_on(transitions)[None], ~ended[:-1]]) & valid
        numbers = self._added + np.arange(count).reshape(steps, envs)
        rows = numbers.ravel()[-self.capacity :] % self.capacity
        sides = (transitions.observation, transitions.next_observation)
        given = transitions._asdict() | transitions.extras | {"valid": valid}
        for side, parts in zip(_SIDES, sides, strict=True):
            given |= {side + suffix: parts[part] for part, suffix in self._suffixes.items()}
        self._count -= int(np.count_nonzero(self.columns["valid"][rows]))
        for name, column in self.columns.items():
            column[rows] = given[name].reshape(count, *column.shape[1:])[-self.capacity :]
        self._count += int(np.count_nonzero(kept := self.columns["valid"][rows]))
        for part, images in enumerate(self._images, self._features):
            for place, number in np.ndenumerate(numbers):
                has_earlier = follows[place] and envs <= self.capacity
                earlier = (number - envs) % self.capacity if has_earlier else None
                before, after = (side[part][place] for side in sides)
                images.write(number % self.capacity, before, after, earlier)
        if self.priorities:
            self.priorities.add(rows, kept)
        self._added += count
        self._left[rows] = _OPEN
        for last in np.union1d(numbers[~follows] - envs, numbers[ended]).tolist():
            self._end_episode(last)
        for images in self._images:
            oldest = self._added - self._filled + np.arange(min(envs, self._filled))
            images.release_before(oldest % self.capacity)

    def draw(
        self, rng: np.random.Generator, shape: tuple[int, int], correction: float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows `[updates, B]` and their weights. `correction` is the weights' exponent."""
        if self.priorities:
            return self.priorities.draw(rng, shape, correction)
        rows = rng.integers(self._filled, size=shape)
        while self._count < self._filled and (gaps := ~self.columns["valid"][rows]).any():
            rows[gaps] = rng.integers(self._filled, size=gaps.sum())
        return rows, np.ones(shape, np.float32)

    def read(self, rows: np.ndarray, lasts: np.ndarray, weight: np.ndarray) -> Sample:
        """From the observation and the action of `rows` to the outcome of `lasts`."""
        return Sample(
            self.observation(rows, 0),
            self.take("action", rows),
            self.take("reward", lasts),
            self.observation(lasts, 1),
            self.take("terminated", lasts),
            weight,
            self.take("next_mask", lasts) if "next_mask" in self.columns else (),
        )

    def take(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.columns[name].take(rows, axis=0)

    def observation(self, rows: np.ndarray, side: int) -> Parts:
        """The observations of rows, or for side 1 their next ones."""
        plain = [self.take(_SIDES[side] + suffix, rows) for suffix in self._suffixes.values()]
        images = (each.read(rows, side) for each in self._images)
        return (*plain[: self._features], *images, *plain[self._features :])

    def steps_left(self, rows: np.ndarray) -> np.ndarray:
        """How many later steps of each row's episode the buffer has, up to 65,534 once it ends."""
        left, newer = self._left.take(rows), (self._added - 1 - rows) % self.capacity
        return np.where(left == _OPEN, newer // max(len(self._open_since), 1), left)

    def later(self, rows: np.ndarray, steps: Any) -> np.ndarray:
        """The rows of the same environments, that many steps on."""
        return (rows + steps * len(self._open_since)) % self.capacity

    def state(self) -> State:
        size = self._filled
        state = {
            "added": self._added,
            "steps": self.steps,
            "columns": {name: column[:size] for name, column in self.columns.items()},
            "images": numbered(images.state(size) for images in self._images),
            "left": self._left[:size],
            "open_since": self._open_since,
        }
        return state | ({"priorities": self.priorities.state(size)} if self.priorities else {})

    def restore(self, state: State) -> None:
        self._added, self.steps, saved = int(state["added"]), int(state["steps"]), state["columns"]
        if len(saved["valid"]) != (size := self._filled):
            raise ValueError(f"its replay holds {len(saved['valid'])} transitions")
        self._left[:size], self._open_since = state["left"], state["open_since"].copy()
        for images, own in zip(self._images, in_order(state.get("images", {})), strict=True):
            images.restore(own)
        # If masks have just been turned on, the old steps allow everything.
        for name, column in self.columns.items():
            column[:size] = ({"next_mask": True} | saved)[name]
        self._count = int(saved["valid"].sum())
        if self.priorities:
            self.priorities.restore(state["priorities"])

    @property
    def _filled(self) -> int:
        return min(self._added, self.capacity)

    def _goes_on(self, transitions: Transitions) -> np.ndarray:
        """Which environments start where they were left. A lost episode or step breaks the line."""
        envs = transitions.reward.shape[1]
        if len(self._open_since) != envs:
            self._open_since = self._added + np.arange(envs)
        goes_on = (self._open_since < self._added) & (envs <= self.capacity)
        if goes_on.any():
            latest = self.observation(np.arange(self._added - envs, self._added) % self.capacity, 1)
            for was, now in zip(latest, transitions.observation, strict=True):
                goes_on &= (was == now[0]).reshape(envs, -1).all(axis=1)
        return goes_on

    def _end_episode(self, last: int) -> None:
        envs = len(self._open_since)
        env = (last - self._added) % envs
        first = max(int(self._open_since[env]), self._added - self.capacity)
        numbers = np.arange(last, first - 1, -envs)
        self._left[numbers % self.capacity] = np.minimum(np.arange(len(numbers)), _OPEN - 1)
        self._open_since[env] = max(last + envs, self._open_since[env])
