"""How much of some targets a few inputs explain, in a fraction of a second. NumPy alone."""

import numpy as np


def unexplained(
    now: np.ndarray, targets: np.ndarray, size: int, history: np.ndarray | None = None
) -> np.ndarray:
    """Each target's share of unexplained variance, by ridge regression on random features."""
    rng, now = np.random.default_rng(0), standardized(now)
    blocks = [now, _waves(now, size, rng)]
    if history is not None:
        history = standardized(history)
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


def standardized(values: np.ndarray) -> np.ndarray:
    spread = values.std(axis=0)
    varies = spread > 1e-9 * np.abs(values).max(axis=0)
    return (values - values.mean(axis=0)) / np.where(varies, spread, np.inf)
