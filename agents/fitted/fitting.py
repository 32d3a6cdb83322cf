"""From a log's rows to all that a simulator's folder holds."""

from dataclasses import replace
from typing import Any

import agents.backend  # noqa: F401

import numpy as np
import tensorflow as tf

from agents.envs.fitted.dynamics import LAYERS, Dynamics
from agents.envs.fitted.folder import About, Arrays
from agents.fitted.ensemble import fit_members, gaussian_loss
from agents.fitted.playing import as_operator, play_episodes, replay
from agents.fitted.rows import Rows

GROUPS, MEMBERS = ("trainers", "judges"), 4
_LANDMARKS, _ERRORS, _SAMPLED = 128, 2048, 10_000


def fit(rows: Rows, rng: np.random.Generator) -> tuple[About, Arrays]:
    log, arrays = rows.log, _scales(rows, rng)
    own = np.flatnonzero(~rows.is_held)
    arrays |= _fit_plant(rows, arrays, rng) | _fit_operator(rows, arrays, own, rng)
    is_coarse = (np.spacing(np.float32(np.abs(rows.center))) > 1e-4 * rows.spread).any()
    first = log.choices[0] if log.choices and isinstance(log.choices[0], int) else 0
    are_places = log.choices == list(range(first, first + len(log.choices)))
    about = About(
        log.observed,
        log.acted,
        log.choices,
        first if are_places else 0,
        [] if log.choices else rows.bounds.tolist(),
        "float64" if is_coarse else "float32",
        log.earned.shape[1] > 1,
        bool(log.terminated.any()),
        rows.lags,
        rows.length,
        operator={},
        variety=[],
    )
    arrays |= _usual_errors(rows, [Dynamics(about, arrays, x) for x in GROUPS], rng)
    judges = Dynamics(about, arrays, "judges")
    return replace(
        about, operator=_calibration(rows, judges, rng), variety=_variety(rows, judges)
    ), arrays


def _scales(rows: Rows, rng: np.random.Generator) -> Arrays:
    size, earned, arrays = rows.readings.shape[1], rows.log.earned, dict[str, Any]()
    for name, values in (("state", rows.states), ("input", np.hstack([rows.states, rows.moves]))):
        # An operator's action follows the readings, and past rows follow each other. What a network
        # has to learn from is the little that is left.
        spreads, axes = np.linalg.eigh(np.atleast_2d(np.cov(values.T)))
        arrays[f"{name}_center"] = values.mean(axis=0)
        arrays[f"{name}_whitening"] = axes / np.sqrt(np.maximum(spreads, 0) + 2e-3) @ axes.T
    changes = rows.targets[rows.has_next, :size] if rows.has_next.any() else rows.targets[:, :size]
    arrays["target_center"] = np.append(changes.mean(axis=0), earned.mean(axis=0))
    arrays["target_spread"] = np.append(changes.std(axis=0), earned.std(axis=0))
    seen = np.hstack([rows.readings, earned])
    margin = np.append(0.1 * np.ptp(rows.readings, axis=0), np.zeros(earned.shape[1]))
    arrays |= {"least": seen.min(axis=0) - margin, "most": seen.max(axis=0) + margin}
    reward = earned[:, 0]
    arrays["reward_range"] = max(np.ptp(np.quantile(reward, [0.02, 0.98])), reward.std()) or abs(
        reward[0]
    )
    arrays["landmarks"] = _landmarks(rows.readings[rng.permutation(len(reward))[:_SAMPLED]])
    arrays["starts"] = rows.states[rows.starts]
    narrowed = {name: np.array(x, np.float32) for name, x in arrays.items()}
    return narrowed | {"center": rows.center, "spread": rows.spread}


def _landmarks(readings: np.ndarray) -> np.ndarray:
    """Rows that lie all over the log: half at random, and half each as far as can be from those."""
    chosen, gaps = [], np.full(len(readings), np.inf)
    for index in range(_LANDMARKS):
        chosen.append(readings[index if 2 * index < _LANDMARKS else gaps.argmax()])
        gaps = np.minimum(gaps, np.square(readings - chosen[-1]).sum(axis=1))
    return np.array(chosen)


def _standard_targets(rows: Rows, arrays: Arrays) -> np.ndarray:
    spread = arrays["target_spread"]
    return (rows.targets - arrays["target_center"]) / np.where(spread > 0, spread, np.inf)


def _fit_plant(rows: Rows, arrays: Arrays, rng: np.random.Generator) -> Arrays:
    aims, size = _standard_targets(rows, arrays), rows.readings.shape[1]
    width, is_known = aims.shape[1], np.ones(aims.shape) * (arrays["target_spread"] > 0)
    is_known[~rows.has_next, :size] = 0
    labels = np.column_stack([aims, is_known, rows.log.terminated])
    inputs = (np.hstack([rows.states, rows.moves]) - arrays["input_center"]) @ arrays[
        "input_whitening"
    ]

    def loss(outputs: Any, labels: Any, beta: float = 0.5) -> Any:
        ending = tf.nn.sigmoid_cross_entropy_with_logits(labels[..., -1], outputs[..., -1])
        aims, weight = labels[..., :width], labels[..., width:-1]
        return gaussian_loss(outputs[..., :-1], aims, weight, beta) + ending

    def error(outputs: Any, labels: Any) -> Any:
        misses = tf.abs(outputs[..., :width] - labels[..., :width])
        return tf.reduce_sum(labels[..., width:-1] * misses, axis=-1)

    own, pools = np.flatnonzero(~rows.is_held), []
    for _ in range(len(GROUPS) * MEMBERS):
        weights = rng.exponential(size=rows.stretch[-1] + 1)[rows.stretch[own]]
        pools.append(rng.choice(own, len(own), p=weights / weights.sum()))
    held = np.flatnonzero(rows.is_held)
    layers = fit_members(inputs, labels, np.array(pools), held, 2 * width + 1, (loss, error), rng)
    return {
        f"{group}.{name}": part
        for name, layer in zip(LAYERS, layers, strict=True)
        for group, part in zip(GROUPS, np.split(layer, len(GROUPS)), strict=True)
    }


def _fit_operator(rows: Rows, arrays: Arrays, own: np.ndarray, rng: np.random.Generator) -> Arrays:
    def loss(outputs: Any, moves: Any) -> Any:
        if rows.log.choices:
            return -tf.reduce_sum(moves * tf.nn.log_softmax(outputs), axis=-1)
        return gaussian_loss(outputs, moves, beta=0.0)

    inputs = (rows.states - arrays["state_center"]) @ arrays["state_whitening"]
    width, held = rows.moves.shape[1] * (1 if rows.log.choices else 2), np.flatnonzero(rows.is_held)
    layers = fit_members(inputs, rows.moves, own[None], held, width, (loss, loss), rng)
    return {f"operator.{name}": layer for name, layer in zip(LAYERS, layers, strict=True)}


def _usual_errors(rows: Rows, groups: list[Dynamics], rng: np.random.Generator) -> Arrays:
    """The noise to draw from, and the doubts that the log's own rows seldom pass."""
    known = np.flatnonzero(rows.has_next | (not rows.has_next.any()))
    some = rng.permutation(known)[:_SAMPLED]
    states, moves = rows.states[some], np.float32(rows.moves[some])
    found = [group.predict(states, moves) for group in groups]
    doubts = np.vstack([groups[0].doubts(states, means) for means, *_ in found])
    means, stds, _ = (x[:, :_ERRORS] for x in found[0])
    errors = (
        _standard_targets(rows, groups[0].arrays)[some[:_ERRORS]] - means.mean(axis=0)
    ) / stds.mean(axis=0)
    errors[:, rows.readings.shape[1] :] = 0  # a reward's own noise teaches nothing
    most = 1.5 * np.quantile(doubts, 0.99, axis=0) + 1e-3
    errors -= errors.mean(axis=0)
    return {"errors": errors.astype(np.float32), "most_doubt": most.astype(np.float32)}


def _calibration(rows: Rows, judges: Dynamics, rng: np.random.Generator) -> dict[str, list[float]]:
    """Two tests say how far the judges are from the log, and each may blame them unfairly.

    The operator's model may be poor, and an unstable plant drifts under actions that are replayed.
    """
    index, is_real = rows.episodes(rows.starts)
    logged = (rows.log.earned[index] * is_real[..., None]).sum(axis=0)
    count = max(len(rows.starts), 400)
    played = play_episodes(
        judges,
        as_operator(judges, rng),
        np.arange(count) % len(logged),
        np.arange(count) // 3 % judges.count,
        rng,
    )
    width = logged.shape[1]
    closed = played.totals[:, :width].mean(axis=0) - logged.mean(axis=0)
    replayed = replay(judges, rows, rows.starts, rng)[1][:, :width] - logged
    bias = np.minimum(np.abs(closed), np.abs(replayed.mean(axis=0)))
    figures = np.transpose([logged.mean(axis=0), logged.std(axis=0) / len(logged) ** 0.5, bias])
    return dict(zip(("return", "cost"), figures.tolist(), strict=False))


def _variety(rows: Rows, dynamics: Dynamics) -> list[float]:
    """In the typical held-out row. For a choice, it is the chance of another than the usual one."""
    usual = dynamics.operator(rows.states[rows.is_held])
    if rows.log.choices:
        return [float(np.quantile(1 - 1 / np.exp(usual).sum(axis=1), 0.7))]
    return np.quantile(usual[1], 0.7, axis=0).tolist()
