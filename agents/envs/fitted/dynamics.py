"""One step of a fitted simulator, written once for NumPy and for TensorFlow's form of it.

A *state* `[B, S]` holds the standardised readings, newest first, and then the earlier actions. A
*move* `[B, U]` is an action within ±1, or one-hot. Each row of `draws` `[B, 2]` is uniform.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agents.envs.fitted.folder import About, Arrays

LAYERS = ("first", "first_bias", "second", "second_bias", "last", "last_bias", "skip")
LOG_STDS = (-6.0, 1.0)
LEAST_STD = 0.005  # of the operator's actions, in half ranges
# The policy pays from the first of these on, and past the second the log does not cover it.
_DEVIATIONS, _CHANCES = (2.25, 3.0), (0.05, 0.02)


class Outcome(NamedTuple):
    state: Any
    reward: Any  # as the member predicts it
    cost: Any
    terminated: Any
    fine: Any  # for leaving the log, in the reward's unit
    is_outside: Any


def network(weights: Sequence[Any], inputs: Any, xp: Any) -> Any:
    """Each member's outputs `[K, B, O]`, for inputs `[B, I]` or `[K, B, I]`."""
    first, first_bias, second, second_bias, last, last_bias, skip = weights
    hidden = _silu(xp.matmul(inputs, first) + first_bias, xp)
    hidden = _silu(xp.matmul(hidden, second) + second_bias, xp)
    return xp.matmul(hidden, last) + xp.matmul(inputs, skip) + last_bias


def bounded_log_std(raw: Any, xp: Any) -> Any:
    low, high = LOG_STDS
    return (high + low) / 2 + (high - low) / 2 * xp.tanh(raw / 2 + 0.5)


class Dynamics:
    """`group` is the members that train a policy, 'trainers', or those that judge it, 'judges'."""

    def __init__(self, about: About, arrays: Arrays, group: str, xp: Any = np) -> None:
        self.about, self.arrays, self._xp = about, arrays, xp
        self._members, self._operator = (
            [arrays[f"{name}.{layer}"] for layer in LAYERS] for name in (group, "operator")
        )
        self.count, self._size = len(self._members[0]), len(about.observed)

    def observe(self, state: Any) -> Any:
        readings = self._xp.asarray(state[:, : self._size], np.float64)
        raw = self.arrays["center"] + self.arrays["spread"] * readings
        return self._xp.asarray(raw, np.dtype(self.about.dtype))

    def move(self, action: Any) -> Any:
        """Of the environment's own actions."""
        about, xp = self.about, self._xp
        if about.choices:
            options = about.first_choice + np.arange(len(about.choices), dtype=np.int32)
            return xp.asarray(xp.reshape(action, (-1, 1)) == options, np.float32)
        low, high = np.array(about.bounds, np.float32)
        return (xp.asarray(action, np.float32) - (low + high) / 2) / ((high - low) / 2)

    def operator(self, state: Any) -> Any:
        """What the log's operator does there: logits, or the mean and the std of each move."""
        xp, arrays = self._xp, self.arrays
        seen = xp.matmul(state - arrays["state_center"], arrays["state_whitening"])
        found = network(self._operator, seen, xp)[0]
        if self.about.choices:
            return found - xp.max(found, axis=1, keepdims=True)
        size = len(self.about.acted)
        return found[:, :size], xp.exp(bounded_log_std(found[:, size:], xp)) + LEAST_STD

    def predict(self, state: Any, move: Any) -> tuple[Any, Any, Any]:
        """Each member's standardised targets, their stds, and an end's logit: `[K, B, ...]`."""
        xp, arrays, width = self._xp, self.arrays, len(self.arrays["target_center"])
        inputs = xp.concatenate([state, _within(move, -1.5, 1.5, xp)], axis=1)
        seen = xp.matmul(inputs - arrays["input_center"], arrays["input_whitening"])
        found = network(self._members, seen, xp)
        return found[..., :width], xp.exp(bounded_log_std(found[..., width:-1], xp)), found[..., -1]

    def doubts(self, state: Any, means: Any) -> Any:
        """`[B, 2]`: how far the readings are from the log's, and how the members disagree."""
        xp, marks, readings = self._xp, self.arrays["landmarks"], state[:, : self._size]
        gaps = xp.min(np.sum(marks * marks, axis=1) - 2 * xp.matmul(readings, marks.T), axis=1)
        distance = xp.maximum(gaps + xp.sum(readings * readings, axis=1), np.float32(0))
        apart = xp.mean(xp.sum(xp.square(means - xp.mean(means, axis=0)), axis=2), axis=0)
        return xp.sqrt(xp.stack([distance, apart], axis=1))

    def step(
        self, state: Any, move: Any, member: Any, draws: Any, is_noisy: bool = True
    ) -> Outcome:
        """`member` `[B]` says which one each row follows."""
        xp, arrays, size = self._xp, self.arrays, self._size
        means, stds, logits = self.predict(state, move)
        own = xp.asarray(np.arange(self.count, dtype=np.int32)[:, None] == member, np.float32)
        mean, std = (xp.sum(own[..., None] * x, axis=0) for x in (means, stds))
        if is_noisy:  # the log's own errors, which keep rare jumps rare
            errors = arrays["errors"]
            rows = xp.asarray(draws[:, 0] * np.float32(len(errors) - 1), np.int32)
            mean += std * xp.take(errors, rows, axis=0)
        found = arrays["target_center"] + arrays["target_spread"] * mean
        found = xp.concatenate([state[:, :size] + found[:, :size], found[:, size:]], axis=1)
        found = _within(found, arrays["least"], arrays["most"], xp)

        excess, is_outside = self._strangeness(state, move)
        doubt = xp.max(self.doubts(state, means) / arrays["most_doubt"], axis=1)
        excess, is_outside = excess + 2 * _positive(doubt - 1, xp), is_outside | (doubt > 1)
        # An end that the log does not show would be a way out of the fines.
        chance = _sigmoid(xp.sum(own * logits, axis=0), xp)
        terminated = (draws[:, 1] < chance * np.float32(self.about.can_terminate)) & ~is_outside

        lags, moves = self.about.lags, state[:, size * (self.about.lags + 1) :]
        kept = [state[:, : size * lags], move, moves[:, : -move.shape[1]]] if lags else []
        after = xp.concatenate([found[:, :size], *kept], axis=1)
        fine = arrays["reward_range"] * xp.log1p(excess)
        return Outcome(after, found[:, size], found[:, -1], terminated, fine, is_outside)

    def _strangeness(self, state: Any, move: Any) -> tuple[Any, Any]:
        """Members can all agree on the effect of an action that the operator never took there."""
        xp, usual = self._xp, self.operator(state)
        if self.about.choices:
            log_chance = xp.sum(move * usual, axis=1) - xp.log(xp.sum(xp.exp(usual), axis=1))
            log_chance -= 20 * (1 - xp.sum(move, axis=1))  # an option that the log lacks
            # With many options, even an even choice takes each one seldom.
            free, rare = np.log(
                np.array(_CHANCES, np.float32) * min(4 / len(self.about.choices), 1)
            )
            return _positive(free - log_chance, xp), log_chance < rare
        deviations = xp.abs(move - usual[0]) / usual[1]
        is_outside = (xp.max(deviations, axis=1) > _DEVIATIONS[1]) | (
            xp.max(xp.abs(move), axis=1) > 1.05
        )
        return xp.sum(_positive(deviations - _DEVIATIONS[0], xp), axis=1), is_outside


def _sigmoid(x: Any, xp: Any) -> Any:
    return 0.5 + 0.5 * xp.tanh(0.5 * x)


def _silu(x: Any, xp: Any) -> Any:
    return x * _sigmoid(x, xp)


def _positive(x: Any, xp: Any) -> Any:
    return xp.maximum(x, np.float32(0))


def _within(x: Any, low: Any, high: Any, xp: Any) -> Any:
    return xp.minimum(xp.maximum(x, np.float32(low)), np.float32(high))
