"""Refusing sizes that cannot fit in memory, before anything is built."""

import itertools
import math

import psutil

from agents.config import AgentConfig
from agents.errors import UsageError
from agents.spaces.observations import ObservationLayout

# An actor and a critic in float32, each with its gradient, and two moments for the critic.
_BYTES_A_WEIGHT = 24


def check_fits_memory(config: AgentConfig, layout: ObservationLayout) -> None:
    # Two observations, raw and normalised, and the few numbers that go with them.
    row_bytes = 2 * sum(part.nbytes + 4 * part.size for part in layout.allocate(1)) + 100
    needs = config.memory_needs(row_bytes)
    if not (config.actor_model and config.critic_model):
        sizes = [math.prod(layout.readings_shape), *config.hidden_sizes]
        needs["hidden_sizes"] = _BYTES_A_WEIGHT * sum(map(math.prod, itertools.pairwise(sizes)))
    name, free = max(needs, key=needs.__getitem__), psutil.virtual_memory().available
    if needs[name] > free:
        raise UsageError(
            f"This config needs at least {needs[name] / 1e9:,.1f} GB of memory, and "
            f"{free / 1e9:.1f} GB is free. Lower {name}."
        )
