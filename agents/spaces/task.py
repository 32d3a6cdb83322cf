"""All that networks and environments have to agree on."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from agents.config.limits import Names
from agents.errors import UsageError
from agents.spaces.actions import FlatActions
from agents.spaces.nested import value_at, without_keys
from agents.spaces.observations import ObservationLayout, Parts
from agents.spaces.sets import replaced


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
    def is_masked(self) -> bool:
        """Whether some actions may be ruled out: by a mask, or as rows that are not real."""
        return self.has_mask or self.observations.sets.chosen is not None

    def allowed(self, parts: Parts, mask: Any) -> Any:
        """Flat masks `[B, options]`, or None, without the rows that are padding."""
        layout = self.observations
        if layout.sets.chosen is None:
            return mask
        is_real = parts[layout.set_part(layout.sets.chosen)][..., -1] > 0
        allowed = np.ones((len(is_real), self.actions.mask_size), bool)
        allowed[:, : is_real.shape[1]] = is_real
        return allowed if mask is None else allowed & mask

    def no_choice(self) -> UsageError:
        sets = self.observations.sets
        that = " that the mask allows" * self.has_mask
        return UsageError(
            f"The set {sets.each[sets.chosen or 0].name!r} has no item{that}, though a choice is "
            "due. End the episode there, or add an option that waits, after the rows."
        )

    def resized(self, rows: tuple[int, ...]) -> "Task":
        """With these numbers of rows in its sets, and an option for each that can be chosen."""
        layout = self.observations
        return self._with_space(layout.sets.resized(layout.space, rows))

    def as_its_own(self, observation_space: Any, action_space: Any) -> Any:
        """An environment's space in padded form, without what the policy does not read."""
        layout, rows = self.observations, None
        chosen = layout.sets.chosen
        if chosen is not None and isinstance(action_space, spaces.Discrete):
            more = int(action_space.n) - self.actions.mask_size
            rows = max(layout.sets.rows_in(layout.space)[chosen] + more, 1)
        return layout.as_its_own(without_keys(observation_space, self.unread_keys), rows)

    def with_rows_of(self, other: Any) -> "Task":
        """With as many rows as that padded space has, if its items are of the same kind."""
        sets, space = self.observations.sets, self.observations.space
        for of in sets.each if sets.has_any_rows else ():
            with suppress(LookupError, TypeError, AttributeError, AssertionError):
                items, marker = value_at(other, of.items), value_at(other, of.marker or ())
                is_alike = items.shape[1:] == value_at(space, of.items).shape[1:]
                if is_alike and (not of.marker or marker.shape == items.shape[:1]):
                    space = replaced(space, of.items, items)
                    space = replaced(space, of.marker, marker) if of.marker else space
        return self if space is self.observations.space else self._with_space(space)

    def _with_space(self, space: Any) -> "Task":
        layout, actions, sets = self.observations, self.actions, self.observations.sets
        if sets.chosen is not None:
            more = sets.rows_in(space)[sets.chosen] - sets.rows_in(layout.space)[sets.chosen]
            if actions.mask_size + more < 1:
                raise self.no_choice()
            actions = actions.with_options(actions.mask_size + more)
        return replace(self, observations=layout.with_space(space), actions=actions)

    @property
    def shown(self) -> "Task":
        """As the actor has it."""
        layout = self.observations
        if not layout.critic_only:
            return self
        return replace(self, observations=layout.shown, unread_keys=layout.critic_only)
