"""The images of a replay buffer, with each frame kept once however many stacks hold it."""

import math

import numpy as np

from agents.system.storage import State

_PAGE_BYTES = 2**24


class FrameStore:
    """Each row has the numbers of the frames in its observation and in its next one.

    Frames are shared only after comparing them, so any images come back as they went in. They lie
    in pages, since how many there are depends on how many episodes begin.
    """

    def __init__(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype, stack: int) -> None:
        """`shape` is `(H, W, C)`, where the channels are those of `stack` frames, oldest first."""
        self._shape, self._dtype = shape, np.dtype(dtype)
        self._stack = stack if shape[-1] % stack == 0 else 1
        self._frame_shape = (*shape[:-1], shape[-1] // self._stack)
        self._frame_bytes = math.prod(self._frame_shape) * self._dtype.itemsize
        self._page_size = max(min(_PAGE_BYTES // self._frame_bytes, capacity // 16), 1)
        self._numbers = np.zeros((capacity, 2, self._stack), np.int64)
        self._pages: dict[int, np.ndarray] = {}
        self._count = 0

    @staticmethod
    def row_bytes(shape: tuple[int, ...], dtype: np.dtype, stack: int) -> int:
        """What a step takes. An episode's first frame comes on top."""
        stack = stack if shape[-1] % stack == 0 else 1
        return math.prod(shape) * np.dtype(dtype).itemsize // stack + 16 * stack

    @property
    def nbytes(self) -> int:
        """What it holds now."""
        return self._numbers.nbytes + sum(page.nbytes for page in self._pages.values())

    def write(self, row: int, before: np.ndarray, after: np.ndarray, earlier: int | None) -> None:
        """`earlier` is a row whose next observation is `before`."""
        before, after = self._frames(before), self._frames(after)
        first = self._keep(before) if earlier is None else self._numbers[earlier, 1].tolist()
        has_shifted = np.array_equal(before[1:], after[:-1])
        second = first[1:] + self._keep(after[-1:]) if has_shifted else self._keep(after)
        self._numbers[row] = first, second

    def read(self, rows: np.ndarray, side: int) -> np.ndarray:
        """The observations of rows, or for side 1 their next ones."""
        images = np.empty(
            (rows.size, *self._shape[:-1], self._stack, self._frame_shape[-1]), self._dtype
        )
        for image, numbers in zip(images, self._numbers[rows.ravel(), side].tolist(), strict=True):
            for index, number in enumerate(numbers):
                page, place = divmod(number, self._page_size)
                image[:, :, index] = self._pages[page][place]
        return images.reshape(*rows.shape, *self._shape)

    def release_before(self, rows: np.ndarray) -> None:
        """Free the pages that are older than all frames of these rows."""
        oldest = int(self._numbers[rows].min()) // self._page_size
        while (first := next(iter(self._pages))) < oldest:
            del self._pages[first]

    def state(self, size: int) -> State:
        return {
            "numbers": self._numbers[:size],
            "count": self._count,
            "pages": {str(number): page for number, page in self._pages.items()},
        }

    def restore(self, state: State) -> None:
        self._numbers[: len(state["numbers"])], self._count = state["numbers"], int(state["count"])
        self._pages = {
            number: state["pages"][str(number)]
            for number in sorted(map(int, state.get("pages", ())))
        }
        self._page_size = len(next(iter(self._pages.values()), range(self._page_size)))

    def _frames(self, image: np.ndarray) -> np.ndarray:
        return np.moveaxis(image.reshape(*self._shape[:-1], self._stack, -1), -2, 0)

    def _keep(self, frames: np.ndarray) -> list[int]:
        """The frames' numbers. An episode starts with copies of one frame, which share theirs."""
        numbers = []
        for index, frame in enumerate(frames):
            if not (index and np.array_equal(frame, frames[index - 1])):
                page, place = divmod(self._count, self._page_size)
                if not place:
                    self._pages[page] = np.zeros((self._page_size, *frame.shape), self._dtype)
                self._pages[page][place] = frame
                self._count += 1
            numbers.append(self._count - 1)
        return numbers
