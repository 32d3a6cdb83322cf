"""model.json: all that is known of a saved policy, apart from its weights and statistics."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from agents.acting.actions import ActionLayout
from agents.acting.description import PolicyDescription
from agents.errors import UsageError
from agents.migrations.configs import migrated_model
from agents.migrations.models import migrated_policy
from agents.spaces.nested import describe, from_description, lies_within, mismatch
from agents.spaces.observations import ObservationLayout
from agents.spaces.task import Task
from agents.system.storage import FORMAT_VERSION, read_array, read_versioned_json, refusing_damage

DESCRIPTION_FILE = "model.json"
COPY_AGAIN = "Copy the whole model folder again, or use another of the run's models."


@dataclass(frozen=True)
class Description:
    algorithm: str
    environment: str
    step: int
    max_episode_steps: int | None  # `clip_eplength` at that step
    policy: PolicyDescription
    extras: dict[str, float]  # what else the algorithm has learned, such as a multiplier
    env_keys: dict[str, Any] = field(default_factory=dict)  # as `record_environment` gives them
    needs_wrappers: list[str] = field(default_factory=list)  # those that are not in the policy
    training_score: list[float] = field(default_factory=list)  # its mean and standard error
    config: dict[str, Any] = field(default_factory=dict)  # as in config.json
    longest_episode: int = 0  # of the recent ones
    critic_space: dict[str, Any] | None = None  # the observation's, with the keys of `critic_only`

    @property
    def learning_task(self) -> Task:
        """With what only the critics read."""
        task, shown = self.policy.task, self.observations
        if not self.critic_space:
            return task
        how = (shown.joins_frames, shown.frame_stack, shown.previous_action, task.unread_keys)
        whole = ObservationLayout(from_description(self.critic_space), *how, shown.sets)
        return replace(task, observations=whole, unread_keys=())

    @property
    def observations(self) -> ObservationLayout:
        return self.policy.task.observations

    @property
    def actions(self) -> ActionLayout:
        return self.policy.actions

    def to_json(self) -> dict[str, Any]:
        fields = {name: x for name, x in vars(self).items() if name != "policy"}
        return {"format_version": FORMAT_VERSION, **fields, **self.policy.to_json()}

    def check_spaces(
        self, observation_space: Any, action_space: Any, folder: Any, any_bounds: bool = False
    ) -> None:
        if fault := space_fault(self.policy, observation_space, action_space, any_bounds):
            fix = f"Use the model with its own environment, {self.environment}"
            if self.needs_wrappers:
                fix += f", under {', '.join(self.needs_wrappers)}"
            if not space_fault(self.policy, observation_space, action_space, any_bounds=True):
                fix += ". To fine-tune on these bounds, set allow_new_action_bounds=True"
            raise UsageError(f"{folder} was saved for {fault}. {fix}.")


def space_fault(
    policy: PolicyDescription, observation_space: Any, action_space: Any, any_bounds: bool = False
) -> str:
    """How these spaces differ from the policy's own, or ''."""
    return task_fault(policy.task, observation_space, action_space, any_bounds)


def task_fault(
    task: Task, observation_space: Any, action_space: Any, any_bounds: bool = False
) -> str:
    shown = task.as_its_own(observation_space, action_space)
    task = task.with_rows_of(shown)
    fault = mismatch("observation", describe(task.observations.space), shown)
    if task.has_logged_bounds and lies_within(task.actions.space, action_space):
        return fault
    return fault or mismatch("action", describe(task.actions.space), action_space, any_bounds)


def read_description(folder: Path) -> Description:
    file = folder / DESCRIPTION_FILE
    document = read_versioned_json(file, COPY_AGAIN)
    try:
        if document["format_version"] < 4:
            document = migrated_policy(document, read_log_std(folder))
        document = migrated_model(document)
        return Description(
            algorithm=str(document["algorithm"]),
            environment=str(document["environment"]),
            step=int(document["step"]),
            max_episode_steps=document["max_episode_steps"],
            policy=PolicyDescription.from_json(document),
            extras={name: float(value) for name, value in document["extras"].items()},
            env_keys={**document["env_keys"], "environment": str(document["environment"])},
            needs_wrappers=list(map(str, document["needs_wrappers"])),
            training_score=list(map(float, document["training_score"])),
            config=dict(document["config"]),
            longest_episode=int(document["longest_episode"]),
            critic_space=document.get("critic_space"),
        )
    except UsageError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, AssertionError) as error:
        raise UsageError(f"{file} is damaged ({error!r}). {COPY_AGAIN}") from None


def read_log_std(folder: Path) -> np.ndarray:
    with refusing_damage(file := folder / "logstd.npy", COPY_AGAIN):
        return np.asarray_chkfinite(read_array(file, COPY_AGAIN), np.float32).ravel()
