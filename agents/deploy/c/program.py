"""C statements over arrays of floats, which share one work area on the stack."""

import itertools
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class View:
    """Part of a C array, as NumPy would stride through it."""

    array: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def of(cls, array: str, shape: Sequence[int], offset: int = 0) -> "View":
        shape = tuple(map(int, shape))
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(array, shape, strides, offset)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def at(self, *indices: Any) -> str:
        """An element. As in broadcasting, the last indices count, and a side of 1 ignores its."""
        own = indices[len(indices) - len(self.shape) :]
        terms = [
            f"{index}" if stride == 1 else f"{index} * {stride}"
            for index, stride, side in zip(own, self.strides, self.shape, strict=True)
            if side > 1 and stride
        ]
        return f"{self.array}[{' + '.join([*[str(self.offset)][: self.offset], *terms]) or 0}]"

    def reshaped(self, *shape: int) -> "View":
        """Of a view without gaps."""
        return View.of(self.array, shape, self.offset)

    def cropped(self, axis: int, start: int, stop: int) -> "View":
        shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
        return replace(self, shape=shape, offset=self.offset + start * self.strides[axis])

    def permuted(self, axes: Sequence[int]) -> "View":
        shape, strides = (tuple(of[axis] for axis in axes) for of in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)


def literal(value: Any) -> str:
    return f"{np.format_float_scientific(np.float32(value), trim='0')}f"


class CProgram:
    """The body of one function, and the constants that it reads."""

    def __init__(self, prefix: str) -> None:
        self.prefix, self.lines, self.constants = prefix, list[str](), list[str]()
        self.constant_bytes = self.work_size = 0
        self._taken: dict[int, int] = {}  # the start and the end of each array in use

    def constant(self, values: Any, name: str = "", kind: str = "float") -> View:
        values = np.atleast_1d(values)
        name = f"{self.prefix}_{name or f'weights{len(self.constants)}'}"
        cells = map(literal if kind == "float" else str, values.ravel().tolist())
        text = textwrap.fill(", ".join(cells), 100, initial_indent="    ", subsequent_indent="    ")
        self.constants.append(f"static const {kind} {name}[{values.size}] = {{\n{text}\n}};")
        self.constant_bytes += values.size * (4 if kind == "float" else 1)
        return View.of(name, values.shape)

    def allocate(self, *shape: int) -> View:
        start, size = 0, math.prod(shape)
        for begin, end in sorted(self._taken.items()):
            if begin - start >= size:
                break
            start = end
        self._taken[start], self.work_size = start + size, max(self.work_size, start + size)
        return View.of("work", shape, start)

    def free(self, view: View) -> None:
        if view.array == "work":
            self._taken.pop(view.offset)

    def add(self, *lines: str) -> None:
        self.lines += lines

    def loop(self, shape: Sequence[int], body: Callable[..., str | Sequence[str]]) -> None:
        self.add(*loops(shape, body))

    def fill(self, target: View, value: Callable[..., str]) -> View:
        """Each element, from the names of its indices."""
        self.loop(target.shape, lambda *at: f"{target.at(*at)} = {value(*at)};")
        return target


def loops(shape: Sequence[int], body: Callable[..., Any], letter: str = "i") -> list[str]:
    """`body` gets a name for each index, and gives one statement or several."""
    names = [f"{letter}{axis}" if side > 1 else "0" for axis, side in enumerate(shape)]
    lines = body(*names)
    lines = [lines] if isinstance(lines, str) else list(lines)
    heads = [f"for (long {x} = 0; {x} < {n}; ++{x}) {{" for x, n in zip(names, shape, strict=True)]
    for head in reversed(list(itertools.compress(heads, np.greater(shape, 1))) or ["{"]):
        lines = [head, *(f"    {line}" for line in lines), "}"]
    return lines
