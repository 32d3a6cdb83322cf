"""What the key `demonstrations` names: a controller to ask, or steps that were recorded."""

from pathlib import Path
from typing import Any

from agents.acting.controller import Controller
from agents.acting.policy import Policy
from agents.collect.transitions import Transitions
from agents.config.environment import is_fitted, names_code
from agents.deploy.description import read_description, space_fault
from agents.deploy.folder import find_model, read_policy
from agents.envs.fitted.folder import LOG_FILE, folder_of, read_arrays
from agents.envs.lookup import resolve
from agents.errors import UsageError
from agents.imitation.checking import checked
from agents.imitation.minari_dataset import PREFIX, read_minari
from agents.imitation.npz import open_recording
from agents.spaces.task import Task


def open_source(source: Any, task: Task) -> Controller | Transitions:
    if names_code(source):
        source = resolve(source)
    elif is_fitted(source):
        return checked(read_arrays(folder_of(source) / LOG_FILE), task, source)
    elif isinstance(source, str):
        if source.startswith(PREFIX):
            dataset_id, key = source.removeprefix(PREFIX), task.mask_key
            recording = read_minari(dataset_id, task.observations, task.actions, key)
            return checked(recording, task, source)
        if (path := Path(source).expanduser()).is_file():
            with open_recording(path) as arrays:
                return checked(arrays, task, source)
        if not path.exists():
            raise UsageError(
                f"demonstrations names {source}, which does not exist. Give an .npz file, a run or "
                f"model folder, a controller's module:callable, or {PREFIX}<dataset id>."
            )
        source = saved_policy(find_model(path), task)
    if not callable(source) or isinstance(source, type):
        raise UsageError(f"{source!r} is no controller. Give a function f(observation) -> action.")
    spaces = (task.observations.space, task.actions.space)
    if isinstance(source, Policy) and (fault := space_fault(source.description, *spaces)):
        raise UsageError(f"The policy of demonstrations was trained on {fault}.")
    return Controller(source, task.actions.space)


def saved_policy(folder: Path, task: Task) -> Policy:
    read_description(folder).check_spaces(task.observations.space, task.actions.space, folder)
    if (policy := read_policy(folder)) is None:
        raise UsageError(
            f"The actor in {folder} has layers of your own. In its place, give "
            "load_policy(folder, cfg), with the config that trained it."
        )
    return policy
