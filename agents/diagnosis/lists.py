"""Observations that look like lists, before anyone has said that they are sets."""

from typing import Any

import numpy as np
from gymnasium import spaces

from agents.spaces.masks import KEY as MASK
from agents.spaces.observations import ObservationLayout


def marked_lists(space: Any) -> dict[str, str]:
    """Keys that hold rows, each with a key that has a 0 or 1 for every row."""
    if not isinstance(space, spaces.Dict):
        return {}
    flags = sorted((name for name, of in space.items() if _is_flags(of)), key=lambda x: x == MASK)
    rows = {k: (x.shape or ())[:1] for k, x in space.items() if _is_rows(x) and isinstance(k, str)}
    found = {k: [x for x in flags if space[x].shape == count] for k, count in rows.items()}
    return {name: markers[0] for name, markers in found.items() if markers}


def padded_lists(layout: ObservationLayout, features: np.ndarray) -> list[str]:
    """The arrays among features `[T, ...]` that often end in rows of one and the same number."""
    found, start, flat = [], 0, features.reshape(len(features), -1)
    for leaf in layout.features if layout.frame_stack == 1 else ():
        own = flat[:, start : (start := start + leaf.width)]
        if _is_rows(leaf.space):
            rows = own.reshape(-1, *leaf.space.shape)
            is_blank = (rows == rows[:, -1:, -1:]).all(axis=2)
            counts = (~is_blank).sum(axis=1)
            is_tail = (np.diff(is_blank.astype(int), axis=1) >= 0).all()
            if is_tail and is_blank[:, -1].mean() > 0.2 and len(set(counts)) > 1:
                found.append(leaf.name)
    return found


def _is_rows(space: Any) -> bool:
    is_table = isinstance(space, spaces.Box) and len(space.shape) == 2
    return is_table and min(space.shape) > 1 and space.dtype != np.uint8


def _is_flags(space: Any) -> bool:
    if isinstance(space, spaces.Box):
        return bool((space.low == 0).all() and (space.high == 1).all())
    return isinstance(space, spaces.MultiBinary)
