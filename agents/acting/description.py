"""All that defines a policy, apart from its weights and statistics. It is plain JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from agents.acting.actions import ActionLayout
from agents.acting.carries import KNOWN_CARRIES, Carry, LimitedChange
from agents.acting.heads import KNOWN_HEADS
from agents.errors import UsageError
from agents.models.numpy_network import Recipe
from agents.spaces.nested import describe, from_description
from agents.spaces.observations import ObservationLayout
from agents.spaces.sets import Sets
from agents.spaces.task import Task

Carried = dict[str, Any]  # each carry's array, by name


@dataclass(frozen=True)
class Exploration:
    """How the actions of a rollout stray from the deterministic ones."""

    scale: Any  # for the heads: a Gaussian's standard deviation, or the chance of a random choice
    _: KW_ONLY
    uniform: bool = False  # ignore the actor, and act uniformly at random


@dataclass(frozen=True)
class PolicyDescription:
    task: Task
    actions: ActionLayout  # the task's, with their heads
    exploration: Exploration
    carries: Sequence[Carry] = ()
    recipe: Recipe | None = None  # of the actor's NumPy form

    def __post_init__(self) -> None:
        if self.task.observations.previous_action and not self.change_limit:
            # Whoever acts in this task keeps its limit, also at random.
            limit = LimitedChange.of(self.actions, self.task.max_action_change)
            object.__setattr__(self, "carries", [*self.carries, limit])
        if len({carry.name for carry in self.carries}) < len(self.carries):
            raise UsageError(f"Two of the carries {self.carries} have one name. Rename one.")
        if self.at("action") and not self.actions.is_continuous:
            raise UsageError(f"{self.at('action')} can change only continuous actions.")

    @property
    def change_limit(self) -> LimitedChange | None:
        return next((x for x in self.carries if isinstance(x, LimitedChange)), None)

    def in_task(self, task: Task) -> Self:
        """The same policy in a form of its task that has other numbers of rows."""
        if task is self.task:
            return self
        if task.observations.sets.chosen is None:
            return replace(self, task=task)
        return replace(self, task=task, actions=self.actions.with_options(task.actions.mask_size))

    def at(self, *stages: str) -> list[Carry]:
        return [carry for carry in self.carries if carry.stage in stages]

    def blank(self, count: int, *stages: str) -> Carried:
        """What `count` episodes start with: all carries, or those of some stages."""
        carries = self.at(*stages) if stages else self.carries
        return {x.name: np.zeros((count, x.width(self.actions)), np.float32) for x in carries}

    def blank_inputs(self, count: int) -> list[np.ndarray]:
        """Zeros for each input of the actor."""
        parts = [np.zeros((count, *shape), np.float32) for shape in self.task.observations.shapes]
        return [*parts, *self.blank(count, "network").values()]

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """The noise for `count` actions."""
        if self.exploration.uniform:
            return self.actions.draw_uniform(rng, count)
        return self.actions.draw_noise(rng, count, self.exploration.scale)

    def to_json(self) -> dict[str, Any]:
        task = self.task
        return {
            "observation_space": describe(task.observations.space),
            "action_space": describe(task.actions.space),
            "scale_actions": task.actions.scale_actions,
            "join_frames": task.observations.joins_frames,
            "frame_stack": task.observations.frame_stack,
            "has_mask": task.has_mask,
            "mask_key": task.mask_key,
            "cost_names": list(task.cost_names),
            "previous_action": task.observations.previous_action,
            "max_action_change": list(task.max_action_change),
            "unread_keys": list(task.unread_keys),
            "has_logged_bounds": task.has_logged_bounds,
            "sets": task.observations.sets.to_json() if task.observations.sets else None,
            "heads": [head.__name__ for head in self.actions.own_heads],
            "carries": [carry.to_json() for carry in self.carries],
            "exploration": np.ravel(self.exploration.scale).tolist(),
            "recipe": self.recipe,
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        space = from_description(saved["observation_space"])
        observations = ObservationLayout(
            space,
            saved["join_frames"],
            int(saved["frame_stack"]),
            int(saved.get("previous_action", 0)),
            sets=Sets.from_json(saved.get("sets")),
        )
        heads = [_known(KNOWN_HEADS, "head", name) for name in saved["heads"]]
        actions = ActionLayout(
            from_description(saved["action_space"]), saved["scale_actions"], heads
        )
        masks = (bool(saved["has_mask"]), saved["mask_key"])
        task = Task(
            observations,
            actions,
            *masks,
            cost_names=tuple(saved["cost_names"]),
            max_action_change=tuple(saved.get("max_action_change", ())),
            unread_keys=tuple(saved.get("unread_keys", ())),
            has_logged_bounds=bool(saved.get("has_logged_bounds")),
        )
        fields = list(map(dict, saved["carries"]))
        carries = [_known(KNOWN_CARRIES, "carry", each.pop("kind"))(**each) for each in fields]
        scale = np.asarray_chkfinite(saved["exploration"], np.float32)
        if len(scale) not in (1, actions.log_std_size):
            raise ValueError(f"its exploration has {len(scale)} values")
        return cls(task, actions, Exploration(scale), carries, saved["recipe"])


def _known(kinds: Mapping[str, Any], what: str, name: str) -> Any:
    if name not in kinds:
        raise UsageError(
            f"The model acts with the {what} {name!r}, which is not ours. Import the module that "
            "defines it first, or pass a file that does as --cfg."
        )
    return kinds[name]
