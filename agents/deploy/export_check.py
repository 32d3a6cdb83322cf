"""What an export is tried on, and how far it is from the policy."""

import copy
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from agents.acting.actions import ActionLayout
from agents.deploy.formats import Batch, Graph, Runner
from agents.envs.normalizer import Normalizer
from agents.envs.spaces import nest
from agents.models.networks import forward

TOLERANCE = 1e-4
_COUNT = 64
# Wider bounds than this stand for "no bound", and say nothing of the usual size of a value.
_WIDEST = 1e6


class Trial:
    """Observations, and the policy's outputs with the normalisation and scaling of `act`."""

    def __init__(self, actor: keras.Model, normalizer: Normalizer, actions: ActionLayout) -> None:
        layout = normalizer.layout
        self.observations = probe_observations(normalizer)
        rows = zip(*(self.observations[leaf.name] for leaf in layout.leaves), strict=True)
        encoded = [layout.encode(nest(layout.space, iter(row))) for row in rows]
        parts = normalizer.scaling(tuple(map(np.stack, zip(*encoded, strict=True))))
        scores = np.array(forward(actor, list(map(tf.constant, parts))), np.float32)
        columns, own = actions.continuous_columns, actions.continuous_actions
        self._expected = np.hstack(
            [scores[:, x.scores][:, : x.size] for x in actions.heads], dtype=float
        )
        self._expected[:, columns] = actions.applied(actions.choose(scores))[:, own]
        # Scores and unbounded actions have no range, so their own size stands in for it.
        size = np.abs(self._expected).max(axis=0)
        self._range = np.maximum(size, 1)
        span = (actions.high - actions.low)[own]
        is_bounded = (span > 0) & ((span < _WIDEST) | (actions.scale[own] != 1))
        self._range[columns[is_bounded]] = span[is_bounded]
        # A narrow range far from zero is not held to finer steps than float32 has there.
        self._range = np.maximum(self._range, 2 * np.spacing(np.float32(size)) / TOLERANCE)

    def difference(self, run: Runner, graph: Graph) -> float:
        """The largest error as a share of the range, over a whole batch and a batch of one."""
        errors = []
        for rows in (slice(None), slice(1)):
            batch = {
                x.name: self.observations[x.name][rows].astype(x.dtype.name) for x in graph.inputs
            }
            expected = self._expected[rows]
            errors.append(np.abs(run(batch).reshape(expected.shape) - expected) / self._range)
        return float(np.concatenate(errors).max())


def probe_observations(normalizer: Normalizer) -> Batch:
    """Observations like those of training, and then ones with readings beyond the clip range."""
    layout, rng = normalizer.layout, np.random.default_rng(0)
    batch, start = {}, 0
    for leaf in [*layout.readings, *layout.images]:
        space = copy.deepcopy(leaf.space)
        if isinstance(space, spaces.Box) and not leaf.is_image:
            center, spread, far = _usual(normalizer, space, slice(start, start + leaf.width))
            noise = rng.standard_normal((_COUNT, leaf.width))
            is_far = rng.random(noise.shape) < np.linspace(-1, 1, _COUNT)[:, None]
            values = center + np.where(is_far, far * np.sign(noise), spread * noise)
            batch[leaf.name] = values.reshape(_COUNT, *space.shape).astype(layout.precision)
        else:
            space.seed(0)
            batch[leaf.name] = np.stack([space.sample() for _ in range(_COUNT)])
        start += leaf.width
    return batch


def _usual(normalizer: Normalizer, space: spaces.Box, columns: slice) -> tuple[Any, Any, Any]:
    """The readings' centre, their spread, and a distance from the centre that is out of range."""
    moments = normalizer.readings
    if normalizer.norm_obs and moments.count:
        center, variance, std = (
            x.ravel()[columns] for x in (moments.mean, moments.var, moments.std(normalizer.epsilon))
        )
        limit = normalizer.clip_obs if np.isfinite(normalizer.clip_obs) else 10
        # The second term keeps the distance from being lost in rounding.
        return center, np.sqrt(variance), 2 * limit * std + 1e-6 * np.abs(center)
    low, high = (side.ravel().astype(np.float64) for side in (space.low, space.high))
    is_bounded = np.maximum(-low, high) < _WIDEST
    low, high = np.where(is_bounded, low, -2), np.where(is_bounded, high, 2)
    return (low + high) / 2, (high - low) / 4, 3 * (high - low)
