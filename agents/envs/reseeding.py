"""Resets without a seed. With one, some environments reload everything, as Atari's do."""

import random
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from agents.envs.checked import checked_reset
from agents.envs.observations import ObservationLayout

_DEPTH = 3  # of the search for generators, as in env.simulator.wind.rng


def plain_reset(env: gymnasium.Env[Any, Any], seed: int) -> Any:
    """Reset without a seed, with `np_random` just as that seed would have left it."""
    generator = env.unwrapped.np_random
    if isinstance(getattr(generator, "bit_generator", None), np.random.PCG64):
        generator.bit_generator.state = np.random.PCG64(seed).state
    return checked_reset(env, None)


def takes_plain_resets(env: gymnasium.Env[Any, Any], layout: ObservationLayout) -> bool:
    """Whether an episode after a plain reset still follows from the seed before it.

    It does not where `reset` hands its seed on even if that is None, or uses a global generator.
    """

    def randomness(observation: Any) -> list[Any]:
        return [b"".join(part.tobytes() for part in layout.encode(observation)), *_states(env)]

    def trial(seed: int) -> tuple[list[Any], list[Any]]:
        return randomness(checked_reset(env, seed)), randomness(plain_reset(env, seed + 1))

    python_state, numpy_state = random.getstate(), np.random.get_state()
    before = _global_states()
    try:
        first, again, other = trial(1), trial(1), trial(3)
        # What a seed changes must not come out the same after every plain reset.
        pairs = zip(*first, *other, strict=True)
        forgets = any(a != b and after_a == after_b for a, after_a, b, after_b in pairs)
        return first == again and not forgets and _global_states() == before
    except Exception:  # training reports a real fault, with its place
        return False
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _global_states() -> tuple[Any, str]:
    return random.getstate(), repr(np.random.get_state())


def _states(owner: Any, depth: int = _DEPTH) -> Iterator[str]:
    if isinstance(owner, np.random.Generator):
        yield repr(owner.bit_generator.state)
    elif isinstance(owner, np.random.RandomState):
        yield repr(owner.get_state())
    elif isinstance(owner, random.Random):
        yield repr(owner.getstate())
    elif depth and not isinstance(owner, type | type(random)):
        members = owner if isinstance(owner, dict) else getattr(owner, "__dict__", {})
        for member in owner if isinstance(owner, list | tuple) else members.values():
            is_inner = isinstance(owner, gymnasium.Wrapper) and member is owner.env
            yield from _states(member, depth - (not is_inner))
