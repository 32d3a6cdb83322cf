"""The `Normalizer` in a graph, for iterations that do not return to the host in between."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from agents.spaces.normalizer import LARGEST_RETURN, ROUNDING, Normalizer

_MOMENTS = ("count", "mean", "var", "low", "high")


class Statistics(NamedTuple):
    """All in float64. Moments are in the order of `_MOMENTS`."""

    features: Any  # [5, *shape]
    returns: Any  # [5]
    totals: Any
    open_returns: Any
    constants: Any  # inputs, so that runs with other values share a program


class GraphNormalizer:
    """Each method is the twin of one of `Normalizer`. Its switches are fixed when it is traced."""

    def __init__(self, normalizer: Normalizer) -> None:
        self._of = normalizer

    @property
    def switches(self) -> tuple[bool, ...]:
        of = self._of
        return of.norm_obs, of.norm_reward, of.centers, of.is_held

    def read(self, open_returns: np.ndarray) -> Statistics:
        of = self._of
        features, returns = (
            np.array(np.broadcast_arrays(*(getattr(x, name) for name in _MOMENTS)), float)
            for x in (of.features, of.returns)
        )
        constants = np.array([of.epsilon, of.clip_obs, of.clip_reward, of.gamma, of.discount])
        return Statistics(features, returns, of.totals, open_returns, constants)

    def write(self, statistics: Statistics) -> None:
        obs, returns = (
            dict(zip(_MOMENTS, x, strict=True), count=x.flat[0]) for x in statistics[:2]
        )
        found = {"obs": obs, "returns": returns, "totals": statistics.totals}
        self._of.restore(self._of.state() | found)

    def scaling(self, now: Statistics) -> tf.Tensor:
        """The centre, the scale and the limit of the features."""
        of, (epsilon, limit) = self._of, tf.unstack(now.constants[:2])
        active = of.layout.measured & of.norm_obs
        center = tf.where(active, now.features[1], _wide(0))
        scale = tf.where(active, 1 / _std(now.features, epsilon), _wide(1))
        limit = tf.fill(center.shape, limit if of.tracks_features else _wide(np.inf))
        return tf.cast(tf.stack([center, scale, limit]), of.layout.precision)

    def with_observations(self, now: Statistics, features: tf.Tensor) -> Statistics:
        of = self._of
        if not of.tracks_features or of.is_held:
            return now
        rows = tf.reshape(_wide(features), (-1, *of.layout.features_shape))
        return now._replace(features=_merged(now.features, rows))

    def with_rewards(
        self, now: Statistics, reward: tf.Tensor, terminated: tf.Tensor, ended: tf.Tensor
    ) -> tuple[Statistics, tf.Tensor]:
        """The statistics with rewards `[T, N]` merged in, and those rewards as they are learned."""
        if not self._of.norm_reward:
            return now, reward
        reward, before, (*_, most, gamma, _) = _wide(reward), now, tf.unstack(now.constants)
        if self._of.centers:
            terms = tf.stack([reward, tf.ones_like(reward), _wide(terminated)])
            now = now._replace(totals=now.totals + tf.reduce_sum(tf.reshape(terms, (3, -1)), 1))
            reward -= self._center(now) * tf.where(terminated, _wide(1), 1 - now.constants[4])
        goes_on = _wide(~ended)
        kept = gamma * tf.concat([tf.ones_like(goes_on[:1]), goes_on[:-1]], 0)
        returns = tf.scan(lambda sums, x: x[0] + x[1] * sums, (reward, kept), now.open_returns)
        merged = _merged(now.returns, tf.reshape(returns, [-1]))
        now = now._replace(returns=merged, open_returns=returns[-1] * goes_on[-1])
        scale = self._scale(now)
        if not self._of.centers:
            has_scale = tf.maximum(before.returns[4], -before.returns[3]) > 0
            scale = tf.where(has_scale, self._scale(before), scale)
        return now, tf.cast(tf.clip_by_value(reward / scale, -most, most), tf.float32)

    def _center(self, now: Statistics) -> tf.Tensor:
        rewards, steps, terminations = tf.unstack(now.totals)
        return tf.math.divide_no_nan(rewards, steps - now.constants[4] * (steps - terminations))

    def _scale(self, now: Statistics) -> tf.Tensor:
        _, mean, var, low, high = tf.unstack(now.returns)
        if self._of.centers:
            least = [tf.maximum(high, -low) / LARGEST_RETURN, ROUNDING * tf.abs(self._center(now))]
            scale = tf.reduce_max([tf.sqrt(var), *least])
        else:
            scale = tf.where(high > low, _std(now.returns, now.constants[0]), tf.abs(mean))
        return tf.where(scale > 0, scale, _wide(1))


def _wide(values: Any) -> tf.Tensor:
    return tf.cast(values, tf.float64)


def _merged(moments: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
    count, mean, var, low, high = tf.unstack(moments)
    # Two reductions in the place of four, since each takes long to compile.
    shifted = batch - batch[0]
    shift, square = tf.unstack(tf.reduce_mean(tf.stack([shifted, shifted * shifted]), 1))
    least, most = tf.unstack(tf.reduce_max(tf.stack([-batch, batch]), 1))
    share, gap = batch.shape[0] / (count + batch.shape[0]), batch[0] + shift - mean
    var = (1 - share) * (var + share * gap * gap) + share * (square - shift * shift)
    low, high = tf.minimum(low, -least), tf.maximum(high, most)
    return tf.stack([count + batch.shape[0], mean + share * gap, var, low, high])


def _std(moments: tf.Tensor, epsilon: tf.Tensor) -> tf.Tensor:
    *_, var, low, high = tf.unstack(moments)
    shrunk = tf.square(tf.clip_by_value(high - low, 1e-30, 1))
    return tf.sqrt(var + epsilon * tf.where(high > low, shrunk, _wide(1)))
