"""Refusing sizes that cannot fit in memory, before anything is built."""

import itertools
import math

from agents.config import AgentConfig
from agents.spaces.observations import ObservationLayout
from agents.system.memory import check_fits

# An actor and a critic in float32, each with its gradient, and two moments for the critic.
_BYTES_A_WEIGHT = 24


def check_fits_memory(config: AgentConfig, layout: ObservationLayout, score_size: int) -> None:
    # Two observations, raw and normalised, the scores with their noise and gradients, and the rest.
    row_bytes = 2 * sum(part.nbytes + 4 * part.size for part in layout.allocate(1))
    row_bytes += 16 * score_size + 100
    needs = config.memory_needs(row_bytes)
    if not (config.actor_model and config.critic_model):
        sizes = [math.prod(layout.features_shape), *config.hidden_sizes, score_size]
        needs["hidden_sizes"] = _BYTES_A_WEIGHT * sum(map(math.prod, itertools.pairwise(sizes)))
    name = max(needs, key=needs.__getitem__)
    check_fits(needs[name], "This config", f"Lower {name}.")
