"""Resets without a seed. With one, some environments reload everything, as Atari's do."""

import random
from collections.abc import Iterator
from itertools import islice
from typing import Any

import gymnasium
import numpy as np

from agents.envs.checked import checked_reset
from agents.spaces.observations import ObservationLayout
from agents.system.seeding import seeded

_DEPTH = 3  # of the search for generators, as in env.simulator.wind.rng
_MOST = 1000  # entries of a list or an array, which may be a whole data set


def plain_reset(env: gymnasium.Env[Any, Any], seed: int) -> Any:
    """Reset without a seed, with `np_random` just as that seed would have left it."""
    generator = env.unwrapped.np_random
    if isinstance(getattr(generator, "bit_generator", None), np.random.PCG64):
        generator.bit_generator.state = np.random.PCG64(seed).state
    return checked_reset(env, None)


@seeded(0)
def takes_plain_resets(env: gymnasium.Env[Any, Any], layout: ObservationLayout) -> bool:
    """Whether an episode after a plain reset is a new one, and follows from the seed before it.

    It is not where `reset` hands its seed on even if that is None, keeps the last seed to use it
    again, or uses a global generator.
    """

    def generators() -> list[Any]:
        return [x for x in _members(env) if not isinstance(x, np.ndarray)]

    def chances(observation: Any) -> list[Any]:
        seen = b"".join(part.tobytes() for part in layout.encode(observation))
        return [seen, *map(_state, generators())]

    def arrays() -> list[bytes]:
        return [x.flat[:_MOST].tobytes() for x in _members(env) if isinstance(x, np.ndarray)]

    def trial(seed: int) -> tuple[list[Any], list[Any], int]:
        earlier = {generator: _state(generator) for generator in generators()}
        first, drawn = chances(checked_reset(env, seed)), arrays()
        for generator in generators():
            if _state(generator) != earlier.get(generator):
                generator.random()  # as the steps of an episode would
        plain = chances(plain_reset(env, seed + 1))
        return first + drawn, plain + arrays(), len(first)

    def is_stuck(one: Any, other: Any) -> bool:
        """What a seed changes must neither stay, nor come out the same after every plain reset."""
        pairs = zip(*one[:2], *other[:2], strict=True)
        return any(
            a != b and ((then_a, then_b) == (a, b) or then_a == then_b)
            for a, then_a, b, then_b in pairs
        )

    before = _global_states()
    try:
        (_, then, count), again = trial(1), trial(1)
        if then[:count] != again[1][:count] or _global_states() != before:
            return False
        # With few first observations one can repeat by chance, so a doubt gets more seeds.
        return not all(is_stuck(again, trial(seed)) for seed in (3, 5, 7))
    except Exception:  # training reports a real fault, with its place
        return False


def _global_states() -> tuple[Any, str]:
    return random.getstate(), repr(np.random.get_state())


def _state(generator: Any) -> str:
    if isinstance(generator, np.random.Generator):
        return repr(generator.bit_generator.state)
    return repr(
        generator.getstate() if isinstance(generator, random.Random) else generator.get_state()
    )


def _members(owner: Any, depth: int = _DEPTH) -> Iterator[Any]:
    """The generators and arrays that an environment holds."""
    if isinstance(owner, np.random.Generator | np.random.RandomState | random.Random | np.ndarray):
        yield owner
    elif depth and not isinstance(owner, type | type(random)):
        members = owner if isinstance(owner, dict) else getattr(owner, "__dict__", {})
        for member in islice(owner if isinstance(owner, list | tuple) else members.values(), _MOST):
            is_inner = isinstance(owner, gymnasium.Wrapper) and member is owner.env
            yield from _members(member, depth - (not is_inner))
