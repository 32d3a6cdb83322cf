"""Whether earlier steps say something of the next one that the observation does not."""

from typing import NamedTuple

import numpy as np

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
    targets = _standardized(np.column_stack([steps["reward"], after - seen]))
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

    alone = _errors(now, targets, _QUICK)
    if alone.max() < _LEAST_GAIN:
        return None
    for history in (recent, np.hstack([seen[first], earned])):
        left = _errors(now, targets, _QUICK, history[kept])
        if _gains(alone, left).any():
            alone = np.minimum(alone, _errors(now, targets, _THOROUGH))
        if (gains := _gains(alone, left)).any():
            best = int(gains.argmax())
            name = f"the change of feature {best - 1}" if best else "the reward"
            return Hidden(name, 1 - alone[best], 1 - left[best], history is recent)
    return None


def _gains(alone: np.ndarray, left: np.ndarray) -> np.ndarray:
    return np.where((alone - left >= _LEAST_GAIN) & (left <= _MOST_LEFT * alone), alone - left, 0)


def _errors(
    now: np.ndarray, targets: np.ndarray, size: int, history: np.ndarray | None = None
) -> np.ndarray:
    """Each target's share of unexplained variance, by ridge regression on random features."""
    rng, now = np.random.default_rng(0), _standardized(now)
    blocks = [now, _waves(now, size, rng)]
    if history is not None:
        history = _standardized(history)
        blocks += [history, _waves(np.hstack([now, history]), size, rng)]
    features = np.hstack([np.ones((len(now), 1)), *blocks], dtype=np.float32)
    is_held_out = np.arange(len(now)) // 50 % 4 == 3
    fitted, held_out = features[~is_held_out], features[is_held_out]
    gram, moments = fitted.T @ fitted, fitted.T @ np.float32(targets[~is_held_out])
    errors = []
    for ridge in (0.05, 30):
        weights = np.linalg.solve(gram + ridge * np.eye(len(gram)), moments)
        errors.append(np.square(held_out @ np.float32(weights) - targets[is_held_out]).mean(axis=0))
    spread = targets[is_held_out].var(axis=0)
    # A target that hardly varies in those stretches cannot be judged by them.
    return np.where(
        spread > 0.2, np.minimum(np.min(errors, axis=0) / np.maximum(spread, 0.2), 1), 0
    )


def _waves(inputs: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Each reads a few inputs, as the terms of a plant's equations do."""
    width = inputs.shape[1]
    directions = rng.normal(size=(width, size)) * (rng.random((width, size)) < 2.5 / width)
    angles = inputs @ (directions * rng.uniform(0.2, 1.2, size)) + rng.uniform(0, 7, size)
    return np.sin(angles.astype(np.float32))


def _spread_out(actions: np.ndarray) -> np.ndarray:
    """A dimension with few values is a choice, and becomes one-hot."""
    options = [np.unique(each) for each in actions.T]
    pairs = zip(actions.T[..., None], options, strict=True)
    return np.hstack([x == own if len(own) <= _MOST_OPTIONS else x for x, own in pairs])


def _standardized(values: np.ndarray) -> np.ndarray:
    spread = values.std(axis=0)
    varies = spread > 1e-9 * np.abs(values).max(axis=0)
    return (values - values.mean(axis=0)) / np.where(varies, spread, np.inf)
