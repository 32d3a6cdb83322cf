"""All that networks and environments have to agree on."""

from dataclasses import dataclass

from agents.config.limits import Names
from agents.spaces.actions import FlatActions
from agents.spaces.observations import ObservationLayout


@dataclass(frozen=True)
class Task:
    """It is made from an environment, or from a saved model."""

    observations: ObservationLayout
    actions: FlatActions
    has_mask: bool = False
    mask_key: str | None = None  # under which an observation may hold its own mask
    needs_cost: bool = False  # every step must report one
    cost_names: Names = ()
