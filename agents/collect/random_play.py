"""Random play in an environment, to learn what training would meet. No TensorFlow here."""

import time
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from agents.acting.behaviour import Behaviour, Exploration
from agents.collect.host import HostCollector
from agents.collect.setup import EnvSetup
from agents.collect.transitions import Request, Transitions
from agents.spaces.normalizer import Normalizer

_CHUNK = 25


@dataclass(frozen=True)
class RandomPlay:
    """What one environment gave. Arrays start with the steps, `[T]`."""

    readings: np.ndarray  # [T, R]: those that are measurements
    reward: np.ndarray
    cost: np.ndarray
    ended: np.ndarray
    seconds: float
    repeats: bool  # a fresh copy can take over in the middle of an episode, as in a resume
    info_names: list[str]  # of the figures with which episodes ended


def play_at_random(setup: EnvSetup, steps: int, seconds: float) -> RandomPlay:
    """Play at least `steps` steps, or fewer if they would take more than about `seconds`."""
    scaling, chunks, spent = Normalizer(setup.observations).scaling, list[Transitions](), 0.0
    behaviour = Behaviour(setup.actions, scaling, Exploration(0.0, uniform=True))
    names: set[str] = set()

    def play(collector: HostCollector, chunk: int) -> Transitions:
        rollout = collector.collect(Request(chunk * _CHUNK, _CHUNK, 2**31, behaviour))
        names.update(*rollout.final_infos)
        return rollout.transitions

    with closing(HostCollector(setup, [0])) as first:
        first.open(None)
        takeover, state = 0, None
        while state is None or len(chunks) < 2 * takeover:
            start = time.perf_counter()
            chunks.append(play(first, len(chunks)))
            spent += time.perf_counter() - start
            if state is None and (2 * len(chunks) * _CHUNK >= steps or 2 * spent > seconds):
                takeover, state = len(chunks), first.state()
    with closing(HostCollector(setup, [0])) as second:
        repeats = not second.open(state) and all(
            _same(play(second, chunk), chunks[chunk]) for chunk in range(takeover, len(chunks))
        )

    layout = setup.observations
    readings = [
        chunk.observation[0][:, 0][:, layout.measured] if layout.readings else np.zeros((_CHUNK, 0))
        for chunk in chunks
    ]
    reward, cost, ended = (
        np.concatenate([getattr(chunk, name)[:, 0] for chunk in chunks])
        for name in ("reward", "cost", "ended")
    )
    seen = np.concatenate(readings).astype(float)
    return RandomPlay(seen, reward, cost, ended, spent, repeats, sorted(names))


def _same(one: Transitions, other: Transitions) -> bool:
    fields = [(*of.observation, of.reward, of.cost, of.ended) for of in (one, other)]
    return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(*fields, strict=True))
