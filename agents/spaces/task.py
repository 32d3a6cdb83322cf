"""All that networks and environments have to agree on."""

from dataclasses import dataclass, replace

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
    max_action_change: tuple[float, ...] = ()  # for each dimension, in the environment's units
    unread_keys: tuple[str, ...] = ()  # that an observation may have besides
    has_logged_bounds: bool = False  # its actions are those of a log, and a plant may take more

    @property
    def shown(self) -> "Task":
        """As the actor has it."""
        layout = self.observations
        if not layout.critic_only:
            return self
        return replace(self, observations=layout.shown, unread_keys=layout.critic_only)
