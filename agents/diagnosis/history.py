"""Whether earlier steps say something of the next one that the observation does not."""

from typing import NamedTuple

import numpy as np

from agents.maths.ridge import standardized, unexplained
from agents.system.storage import State

RECENT = 3  # steps
_FEWEST_STEPS, _MOST_OPTIONS = 1000, 32
# The history must explain this share of a target's variance, and remove most of the error.
_LEAST_GAIN, _MOST_LEFT = 0.1, 0.3
# A weak model errs on a smooth curve, which the last step would then seem to explain.
_QUICK, _THOROUGH = 128, 1024


class Hidden(NamedTuple):
    target: str
    without: float  # the share of its variance that the observation and the action explain
    with_history: float
    is_recent: bool  # a few frames would show it


def hidden_state(sample: State) -> Hidden | None:
    """`sample` has steps `[T, N]`. Each model is judged on stretches that it was not fitted to."""
    steps = {name: x.swapaxes(0, 1)[sample["valid"].T] for name, x in sample.items()}
    count = len(steps["reward"])
    if count < _FEWEST_STEPS:
        return None
    seen, after = (steps[name].astype(float) for name in ("observation", "next_observation"))
    now = np.hstack([seen, _spread_out(steps["action"])])
    targets = standardized(np.column_stack([steps["reward"], after - seen]))
    follows = np.r_[False, ~steps["ended"][:-1] & (after[:-1] == seen[1:]).all(axis=1)]
    rows = np.arange(count)
    first = np.maximum.accumulate(np.where(follows, 0, rows))
    earlier = [now[np.maximum(rows - lag, first)] for lag in range(1, RECENT + 1)]
    # Differences, since a speed is a small part of a position's spread.
    recent = np.hstack([a - b for a, b in zip([now, *earlier], earlier, strict=False)])
    earned = np.where(follows, np.roll(steps["reward"], 1), 0)[:, None]
    # Early in an episode there is no history yet.
    kept = rows - first >= (RECENT if np.mean(rows - first >= RECENT) > 0.5 else 0)
    now, targets = now[kept], targets[kept]

    alone = unexplained(now, targets, _QUICK)
    if alone.max() < _LEAST_GAIN:
        return None
    for history in (recent, np.hstack([seen[first], earned])):
        left = unexplained(now, targets, _QUICK, history[kept])
        if _gains(alone, left).any():
            alone = np.minimum(alone, unexplained(now, targets, _THOROUGH))
        if (gains := _gains(alone, left)).any():
            best = int(gains.argmax())
            name = f"the change of feature {best - 1}" if best else "the reward"
            return Hidden(name, 1 - alone[best], 1 - left[best], history is recent)
    return None


def _gains(alone: np.ndarray, left: np.ndarray) -> np.ndarray:
    return np.where((alone - left >= _LEAST_GAIN) & (left <= _MOST_LEFT * alone), alone - left, 0)


def _spread_out(actions: np.ndarray) -> np.ndarray:
    """A dimension with few values is a choice, and becomes one-hot."""
    options = [np.unique(each) for each in actions.T]
    pairs = zip(actions.T[..., None], options, strict=True)
    return np.hstack([x == own if len(own) <= _MOST_OPTIONS else x for x, own in pairs])
