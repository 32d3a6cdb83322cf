"""Reading a model folder, without TensorFlow."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from agents.envs.actions import ActionLayout
from agents.envs.observations import ObservationLayout
from agents.envs.spaces import describe, from_description
from agents.errors import UsageError
from agents.models.numpy_network import Recipe
from agents.storage import FORMAT_VERSION, displaced, read_versioned_json

DESCRIPTION_FILE = "model.json"
COPY_AGAIN = "Copy the whole model folder again, or use another of the run's models."

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Description:
    """What model.json says."""

    algorithm: str
    environment: str
    step: int
    max_episode_steps: int | None  # `clip_eplength` at that step
    observations: ObservationLayout
    actions: ActionLayout
    recipe: Recipe | None  # of the actor's NumPy form

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "algorithm": self.algorithm,
            "environment": self.environment,
            "step": self.step,
            "max_episode_steps": self.max_episode_steps,
            "observation_space": describe(self.observations.space),
            "action_space": describe(self.actions.space),
            "scale_actions": self.actions.scale_actions,
            "recipe": self.recipe,
        }

    def check_spaces(self, observation_space: Any, action_space: Any, folder: Path) -> None:
        """Refuse other spaces. The bounds of observations may differ: the policy ignores them."""
        for role, saved, given in (
            ("observation", self.observations.space, observation_space),
            ("action", self.actions.space, action_space),
        ):
            if _essence(saved, role == "action") != _essence(given, role == "action"):
                raise UsageError(
                    f"{folder} was saved for the {role} space {saved}, but this environment has "
                    f"{given}. Use the model with its own environment, {self.environment}."
                )


def find_model(path: PathLike) -> Path:
    """The model folder that a path stands for: itself, or a run's `models/last`."""
    path = Path(path).expanduser()
    for folder in (path, path / "models" / "last"):
        for candidate in (folder, displaced(folder.absolute())):
            if any((candidate / name).is_file() for name in (DESCRIPTION_FILE, "actor.h5")):
                return candidate
    inside = sorted(path.glob("models/*/actor.h5")) or sorted(path.glob("*/models/last/actor.h5"))
    fault = (
        "holds no model" if path.is_dir() else "is a file" if path.exists() else "does not exist"
    )
    example = f", such as {inside[-1].parent}" if inside else ""
    raise UsageError(f"{path} {fault}. Give a run folder or a model folder{example}.")


def read_description(folder: Path) -> Description:
    file = folder / DESCRIPTION_FILE
    document = read_versioned_json(file, COPY_AGAIN)
    try:
        return Description(
            algorithm=str(document["algorithm"]),
            environment=str(document["environment"]),
            step=int(document["step"]),
            max_episode_steps=document["max_episode_steps"],
            observations=ObservationLayout(from_description(document["observation_space"])),
            actions=ActionLayout(
                from_description(document["action_space"]), document["scale_actions"]
            ),
            recipe=document["recipe"],
        )
    except (KeyError, TypeError, ValueError, AssertionError) as error:
        raise UsageError(f"{file} is damaged ({error!r}). {COPY_AGAIN}") from None


def read_log_std(folder: Path) -> np.ndarray:
    file = folder / "logstd.npy"
    try:
        with file.open("rb") as stream:
            log_std = np.lib.format.read_array(stream, allow_pickle=False)
        return np.asarray_chkfinite(log_std, np.float32).ravel()
    except (OSError, ValueError, EOFError) as error:
        raise UsageError(
            f"{file} is missing, damaged or holds code ({error}). {COPY_AGAIN}"
        ) from None


def _essence(space: Any, bounds: bool) -> Any:
    """A description without dtypes, which differ between versions of one environment."""

    def strip(item: Any) -> Any:
        if isinstance(item, dict):
            return {name: strip(value) for name, value in item.items() if name != "dtype"}
        if isinstance(item, list):
            return list(map(strip, item))
        return float(f"{item:.6g}") if isinstance(item, float) else item

    return strip(describe(space, bounds))
