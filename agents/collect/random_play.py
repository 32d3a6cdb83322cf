"""Random play in an environment, to learn what training would meet. No TensorFlow here."""

import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from agents.acting.actions import ActionLayout
from agents.acting.behaviour import Behaviour
from agents.acting.description import Exploration, PolicyDescription
from agents.collect.host import HostCollector
from agents.collect.seated import host_collector
from agents.collect.setup import EnvSetup
from agents.collect.transitions import Request, Transitions, combined
from agents.spaces.task import Task

_CHUNK = 25


@dataclass(frozen=True)
class RandomPlay:
    steps: Transitions  # [T], of one environment
    seconds: float
    repeats: bool  # a fresh copy can take over in the middle of an episode, as in a resume
    info_names: list[str]  # of the figures with which episodes ended


def at_random(task: Task) -> Behaviour:
    actions = ActionLayout(task.actions.space)
    return Behaviour(PolicyDescription(task, actions, Exploration(0.0, uniform=True)), None, None)


def at_rest(task: Task) -> Behaviour:
    """The middle of a Box of actions, without noise."""
    actions = ActionLayout(task.actions.space, task.actions.scale_actions)

    def middle(parts: Any) -> np.ndarray:
        return np.zeros((len(parts[0]), actions.score_size), np.float32)

    return Behaviour(PolicyDescription(task, actions, Exploration(0.0)), tuple, middle)


def play_at_random(setup: EnvSetup, steps: int, seconds: float) -> RandomPlay:
    """Play at least `steps` steps, or fewer if they would take more than about `seconds`."""
    chunks, spent, everyone = list[Transitions](), 0.0, range(setup.num_envs)
    behaviour = at_random(setup.task)
    policy, names = behaviour.description, set[str]()

    def play(collector: HostCollector, chunk: int) -> Transitions:
        rollout = collector.collect(Request(chunk * _CHUNK, _CHUNK, 2**31, behaviour))
        names.update(*rollout.final_infos)
        first = rollout.transitions.is_step[:, 0]
        return combined(lambda arrays: arrays[0][first, 0], [rollout.transitions])

    with closing(host_collector(setup, policy, everyone)) as first:
        first.open(None)
        takeover, state = 0, None
        while state is None or len(chunks) < 2 * takeover:
            start = time.perf_counter()
            chunks.append(play(first, len(chunks)))
            spent += time.perf_counter() - start
            if state is None and (2 * len(chunks) * _CHUNK >= steps or 2 * spent > seconds):
                takeover, state = len(chunks), first.state()
    with closing(host_collector(setup, policy, everyone)) as second:
        repeats = not second.open(state) and all(
            same_steps(play(second, chunk), chunks[chunk]) for chunk in range(takeover, len(chunks))
        )

    played = combined(np.concatenate, chunks)
    return RandomPlay(played, spent, repeats, sorted(names))


def same_steps(one: Transitions, other: Transitions) -> bool:
    fields = [(*of.observation, of.reward, of.cost, of.ended) for of in (one, other)]
    return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(*fields, strict=True))
