"""Many episodes of a fitted simulator at once, without its fines."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agents.envs.fitted.dynamics import Dynamics
from agents.fitted.rows import Rows

Mover = Callable[[np.ndarray, int], np.ndarray]  # (states, time) ↦ moves


class Played(NamedTuple):
    totals: np.ndarray  # [B, 2]: the return and the cost
    outside: np.ndarray  # [B]: the steps that the log does not cover
    lengths: np.ndarray


def play_episodes(
    dynamics: Dynamics, mover: Mover, starts: np.ndarray, members: Any, rng: np.random.Generator
) -> Played:
    """`starts` are numbers of the simulator's own."""
    state, sums, goes_on = dynamics.arrays["starts"][starts], 0.0, np.ones(len(starts), bool)
    for time, draws in enumerate(rng.random((dynamics.about.length, len(starts), 2), np.float32)):
        found = dynamics.step(state, mover(state, time), members, draws)
        sums += np.array([found.reward, found.cost, found.is_outside, goes_on], float) * goes_on
        state, goes_on = found.state, goes_on & ~found.terminated
        if not goes_on.any():
            break
    return Played(np.transpose(sums[:2]), *sums[2:])  # type: ignore[index]


def as_operator(dynamics: Dynamics, rng: np.random.Generator) -> Mover:
    def mover(state: np.ndarray, time: int) -> np.ndarray:
        usual = dynamics.operator(state)
        if dynamics.about.choices:
            chosen = np.argmax(usual + rng.gumbel(size=usual.shape), axis=1)
            return np.eye(usual.shape[1], dtype=np.float32)[chosen]
        return np.clip(rng.normal(*usual), -1, 1).astype(np.float32)

    return mover


def replay(
    dynamics: Dynamics, rows: Rows, starts: np.ndarray, rng: np.random.Generator | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Under the log's own actions: each step's readings, reward and cost `[T, B, D + 2]`, and the
    sums of the last two. Only the first row is the log's. With `rng`, steps have their noise."""
    (index, is_real), state, steps = rows.episodes(starts), rows.states[starts], []
    members, size = np.arange(len(starts)) % dynamics.count, rows.readings.shape[1]
    for own in index:
        draws = rng.random((len(own), 2), np.float32) if rng else np.ones((len(own), 2), np.float32)
        found = dynamics.step(state, np.float32(rows.moves[own]), members, draws, bool(rng))
        steps.append(np.column_stack([state[:, :size], found.reward, found.cost]))
        state = found.state
    return np.array(steps), (np.array(steps, float)[..., size:] * is_real[..., None]).sum(axis=0)
