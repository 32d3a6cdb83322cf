"""A ring of raw transitions in host memory, which knows where episodes end."""

from typing import Any, NamedTuple

import numpy as np
import psutil

from agents.collect.transitions import Transitions
from agents.errors import UsageError
from agents.replay.frame_store import FrameStore
from agents.replay.priorities import Priorities
from agents.spaces.observations import ObservationLayout, Parts
from agents.system.storage import State, in_order, numbered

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
    """Each row has its own next observation, so none can span a reset or the ring's seam.

    With N environments, the step after a row is N rows further on.
    """

    def __init__(
        self,
        capacity: int,
        layout: ObservationLayout,
        action_size: int,
        prioritized: bool = False,
        mask_size: int = 0,
        stack: int | None = None,
    ) -> None:
        """Each image is a `stack` of frames, by default those of the layout's `frame_stack`."""
        self._readings, stack = int(bool(layout.readings)), stack or layout.frame_stack
        blank = layout.allocate(1)
        images = [(x.shape[1:], x.dtype, stack) for x in blank[self._readings :]]
        row = [*blank[: self._readings] * 2, np.zeros((1, action_size), np.float32)]
        row += [np.zeros(1, np.float32), np.zeros(1, bool)]
        row += [np.zeros((1, mask_size), bool)] * bool(mask_size)
        plain = sum(field.nbytes for field in row)
        self.sample_bytes = plain + 2 * sum(x.nbytes for x in blank[self._readings :])
        self._row_bytes = plain + 2 + sum(FrameStore.row_bytes(*image) for image in images)
        _check_memory(capacity, self._row_bytes)
        self._fields = [np.zeros((capacity, *field.shape[1:]), field.dtype) for field in row]
        self._images = [FrameStore(capacity, *image) for image in images]
        self._left = np.zeros(capacity, np.uint16)
        self._open_since = np.zeros(0, np.int64)  # for each environment, as a count of rows
        self.priorities = Priorities(capacity) if prioritized else None
        self.capacity, self.added = capacity, 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    @property
    def nbytes(self) -> int:
        """When it is full, apart from the first frame of each episode."""
        return self.capacity * self._row_bytes + (self.priorities.nbytes if self.priorities else 0)

    def add(self, transitions: Transitions) -> None:
        (steps, envs), count = transitions.reward.shape, transitions.reward.size
        follows = np.concatenate([self._goes_on(transitions)[None], ~transitions.ended[:-1]])
        numbers = self.added + np.arange(count).reshape(steps, envs)
        rows = numbers.ravel()[-self.capacity :] % self.capacity
        sides = (transitions.observation, transitions.next_observation)
        values = [part for parts in sides for part in parts[: self._readings]]
        values += [transitions.action, transitions.reward, transitions.terminated]
        for field, value in zip(self._fields, [*values, transitions.next_mask], strict=False):
            field[rows] = value.reshape(count, *field.shape[1:])[-self.capacity :]
        for part, images in enumerate(self._images, self._readings):
            for place, number in np.ndenumerate(numbers):
                has_earlier = follows[place] and envs <= self.capacity
                earlier = (number - envs) % self.capacity if has_earlier else None
                before, after = (side[part][place] for side in sides)
                images.write(number % self.capacity, before, after, earlier)
        if self.priorities:
            self.priorities.add(rows)
        self.added += count

        self._left[rows] = _OPEN
        lasts = np.concatenate([numbers[0, ~follows[0]] - envs, numbers[transitions.ended]])
        for last in lasts.tolist():
            self._end_episode(last)
        for images in self._images:
            oldest = self.added - len(self) + np.arange(min(envs, len(self)))
            images.release_before(oldest % self.capacity)

    def draw(
        self, rng: np.random.Generator, shape: tuple[int, int], correction: float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows `[updates, B]` and their weights. `correction` is the weights' exponent."""
        if self.priorities:
            return self.priorities.draw(rng, shape, correction)
        return rng.integers(len(self), size=shape), np.ones(shape, np.float32)

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, int], correction: float = 1.0
    ) -> tuple[np.ndarray, Sample]:
        """Rows as `draw` gives them, and their transitions."""
        rows, weight = self.draw(rng, shape, correction)
        return rows, self.read(rows, rows, weight)

    def read(self, rows: np.ndarray, lasts: np.ndarray, weight: np.ndarray) -> Sample:
        """From the observation and the action of `rows` to the outcome of `lasts`."""
        action, _, _, *masks = self._fields[2 * self._readings :]
        reward, terminated = self.outcome(lasts)
        before, after = self.observation(rows, 0), self.observation(lasts, 1)
        next_mask = masks[0].take(lasts, axis=0) if masks else ()
        return Sample(
            before, action.take(rows, axis=0), reward, after, terminated, weight, next_mask
        )

    def observation(self, rows: np.ndarray, side: int) -> Parts:
        """The observations of rows, or for side 1 their next ones."""
        readings = [self._fields[side].take(rows, axis=0)] if self._readings else []
        return (*readings, *(images.read(rows, side) for images in self._images))

    def next_readings(self, rows: np.ndarray, columns: slice) -> np.ndarray:
        return self._fields[1][:, columns][rows]

    def outcome(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rewards of rows, and whether they terminated."""
        reward, terminated = self._fields[2 * self._readings + 1 :][:2]
        return reward.take(rows), terminated.take(rows)

    def steps_left(self, rows: np.ndarray) -> np.ndarray:
        """How many later steps of each row's episode the buffer has, up to 65,534 once it ends."""
        left, newer = self._left.take(rows), (self.added - 1 - rows) % self.capacity
        return np.where(left == _OPEN, newer // max(len(self._open_since), 1), left)

    def later(self, rows: np.ndarray, steps: Any) -> np.ndarray:
        """The rows of the same environments, that many steps on."""
        return (rows + steps * len(self._open_since)) % self.capacity

    def state(self) -> State:
        size = len(self)
        state = {
            "added": self.added,
            "fields": numbered(field[:size] for field in self._fields),
            "images": numbered(images.state(size) for images in self._images),
            "left": self._left[:size],
            "open_since": self._open_since,
        }
        return state | ({"priorities": self.priorities.state(size)} if self.priorities else {})

    def restore(self, state: State) -> None:
        self.added, saved = int(state["added"]), in_order(state["fields"])
        if len(saved[0]) != len(self):
            raise ValueError(f"its replay holds {len(saved[0])} transitions")
        if "left" in state:
            self._left[: len(self)], self._open_since = state["left"], state["open_since"].copy()
            for images, own in zip(self._images, in_order(state.get("images", {})), strict=True):
                images.restore(own)
        else:
            saved = self._migrate(saved)
        # Masks come last. If they have just been turned on, the old steps allow everything.
        for field, values in zip(self._fields, [*saved, np.True_], strict=False):
            field[: len(self)] = values
        if self.priorities:
            self.priorities.restore(state["priorities"])

    def _migrate(self, saved: list[np.ndarray]) -> list[np.ndarray]:
        """Earlier formats have whole images, and no episodes: each row counts as one."""
        parts, self._open_since = self._readings + len(self._images), np.zeros(0, np.int64)
        self._left[: len(self)] = 0
        for part, images in enumerate(self._images, self._readings):
            for row in (n % self.capacity for n in range(self.added - len(self), self.added)):
                images.write(row, saved[part][row], saved[parts + part][row], None)
        return [*[saved[0], saved[parts]] * self._readings, *saved[2 * parts :]]

    def _goes_on(self, transitions: Transitions) -> np.ndarray:
        """Which environments start where they were left. A lost episode or step breaks the line."""
        envs = transitions.reward.shape[1]
        if len(self._open_since) != envs:
            self._open_since = self.added + np.arange(envs)
        goes_on = (self._open_since < self.added) & (envs <= self.capacity)
        if goes_on.any():
            latest = self.observation(np.arange(self.added - envs, self.added) % self.capacity, 1)
            for was, now in zip(latest, transitions.observation, strict=True):
                goes_on &= (was == now[0]).reshape(envs, -1).all(axis=1)
        return goes_on

    def _end_episode(self, last: int) -> None:
        envs = len(self._open_since)
        env = (last - self.added) % envs
        first = max(int(self._open_since[env]), self.added - self.capacity)
        numbers = np.arange(last, first - 1, -envs)
        self._left[numbers % self.capacity] = np.minimum(np.arange(len(numbers)), _OPEN - 1)
        self._open_since[env] = last + envs


def _check_memory(capacity: int, row_bytes: int) -> None:
    free = psutil.virtual_memory().available
    if capacity * row_bytes > free:
        raise UsageError(
            f"A replay buffer of {capacity:,} transitions takes {capacity * row_bytes / 1e9:,.1f} "
            f"GB of memory, and {free / 1e9:.1f} GB is free. "
            f"Set buffer_size to {float(f'{free / row_bytes / 2:.1g}'):.0f} or less."
        )
