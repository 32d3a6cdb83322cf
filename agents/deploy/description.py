"""model.json: all that is known of a saved policy, apart from its weights and moments."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agents.acting.actions import ActionLayout
from agents.acting.heads import KNOWN_HEADS
from agents.errors import UsageError
from agents.models.numpy_network import Recipe
from agents.spaces.nested import describe, from_description, mismatch
from agents.spaces.observations import ObservationLayout
from agents.system.storage import FORMAT_VERSION, read_versioned_json

DESCRIPTION_FILE = "model.json"
COPY_AGAIN = "Copy the whole model folder again, or use another of the run's models."


@dataclass(frozen=True)
class Description:
    algorithm: str
    environment: str
    step: int
    max_episode_steps: int | None  # `clip_eplength` at that step
    observations: ObservationLayout
    actions: ActionLayout
    recipe: Recipe | None  # of the actor's NumPy form
    noise_memory: float  # as in `Exploration`
    extras: dict[str, float]  # what else the algorithm has learned, such as a multiplier
    env_keys: dict[str, Any] = field(default_factory=dict)  # as `record_environment` gives them
    needs_wrappers: list[str] = field(default_factory=list)  # those that are not in the policy
    training_score: list[float] = field(default_factory=list)  # its mean and standard error
    config: dict[str, Any] = field(default_factory=dict)  # as in config.json
    memory_width: int = 0  # the actor takes that many numbers last, and gives them after its scores
    longest_episode: int = 0  # of the recent ones

    @property
    def action_mask(self) -> Any:
        """As the config's, with a function by its name."""
        return self.env_keys.get("action_mask", False)

    def to_json(self) -> dict[str, Any]:
        fields = {name: x for name, x in vars(self).items() if name not in _LAYOUTS}
        return {
            "format_version": FORMAT_VERSION,
            **fields,
            "observation_space": describe(self.observations.space),
            "action_space": describe(self.actions.space),
            "scale_actions": self.actions.scale_actions,
            "join_frames": self.observations.joins_frames,
            "frame_stack": self.observations.frame_stack,
            "heads": [head.__name__ for head in self.actions.own_heads],
        }

    def check_spaces(
        self, observation_space: Any, action_space: Any, folder: Any, any_bounds: bool = False
    ) -> None:
        for role, saved, given in (
            ("observation", describe(self.observations.space), observation_space),
            ("action", describe(self.actions.space), action_space),
        ):
            if fault := mismatch(role, saved, given, any_bounds):
                fix = f"Use the model with its own environment, {self.environment}"
                if self.needs_wrappers:
                    fix += f", under {', '.join(self.needs_wrappers)}"
                if not mismatch(role, saved, given, any_bounds=True):
                    fix += ". To fine-tune on these bounds, set allow_new_action_bounds=True"
                raise UsageError(f"{folder} was saved for {fault}. {fix}.")


_LAYOUTS = ("observations", "actions")
_IF_ABSENT: dict[str, Any] = {
    "env_keys": {},
    "needs_wrappers": [],
    "frame_stack": 1,
    "training_score": [],
    "config": {},
    "memory_width": 0,
    "longest_episode": 0,
    "heads": [],
    "join_frames": False,
    "noise_memory": 0.0,
    "extras": {},
}


def read_description(folder: Path) -> Description:
    file = folder / DESCRIPTION_FILE
    document = _IF_ABSENT | read_versioned_json(file, COPY_AGAIN)
    try:
        heads = [KNOWN_HEADS.get(name) or _unknown(name, folder) for name in document["heads"]]
        return Description(
            algorithm=str(document["algorithm"]),
            environment=str(document["environment"]),
            step=int(document["step"]),
            max_episode_steps=document["max_episode_steps"],
            observations=ObservationLayout(
                from_description(document["observation_space"]),
                document["join_frames"],
                int(document["frame_stack"]),
            ),
            actions=ActionLayout(
                from_description(document["action_space"]), document["scale_actions"], heads
            ),
            recipe=document["recipe"],
            noise_memory=float(document["noise_memory"]),
            extras={name: float(value) for name, value in document["extras"].items()},
            env_keys={**document["env_keys"], "environment": str(document["environment"])},
            needs_wrappers=list(map(str, document["needs_wrappers"])),
            training_score=list(map(float, document["training_score"])),
            config=dict(document["config"]),
            memory_width=int(document["memory_width"]),
            longest_episode=int(document["longest_episode"]),
        )
    except UsageError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, AssertionError) as error:
        raise UsageError(f"{file} is damaged ({error!r}). {COPY_AGAIN}") from None


def read_algorithm(folder: Path) -> str:
    """It is needed to load a config, which may in turn define the heads."""
    return str(read_versioned_json(folder / DESCRIPTION_FILE, COPY_AGAIN).get("algorithm"))


def _unknown(head: str, folder: Path) -> Any:
    raise UsageError(
        f"{folder} acts with the head {head!r}, which is not ours. Import the module that defines "
        "it first, or pass a file that does as --cfg."
    )
