"""Random streams derived from (seed, purpose, position), so that none has state to save."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """What the numbers are for. Changing a value changes the result of every seed."""

    WEIGHTS = 0
    RESET = 1
    EXPLORATION = 2
    UPDATE = 3
    EVALUATION = 4
    PRIMING = 5
    VIDEO = 6


def generator(seed: int, stream: Stream, *position: int) -> np.random.Generator:
    """The generator at one position of a stream, such as (environment, step)."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *position)))


def derive_seed(seed: int, stream: Stream, *position: int) -> int:
    """A 31-bit seed, which any environment or library accepts."""
    sequence = np.random.SeedSequence(seed, spawn_key=(stream, *position))
    return int(sequence.generate_state(1)[0]) >> 1


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, which Keras' initialisers use, and put them back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
