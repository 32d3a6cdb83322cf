"""What the key `demonstrations` names: a controller to ask, or steps that were recorded."""

from pathlib import Path
from typing import Any

from agents.acting.controller import Controller
from agents.acting.policy import Policy
from agents.collect.setup import EnvSetup
from agents.config.environment import names_code
from agents.deploy.description import read_description
from agents.deploy.folder import find_model, read_policy
from agents.envs.lookup import resolve
from agents.envs.masks import key_of
from agents.errors import UsageError
from agents.imitation.checking import checked
from agents.imitation.demonstrations import Demonstrations
from agents.imitation.minari_dataset import PREFIX, read_minari
from agents.imitation.npz import open_recording
from agents.spaces.nested import describe, mismatch


def open_source(source: Any, setup: EnvSetup) -> Controller | Demonstrations:
    spaces = {"observation": setup.observations.space, "action": setup.actions.space}
    if names_code(source):
        source = resolve(source)
    elif isinstance(source, str):
        if source.startswith(PREFIX):
            dataset_id, key = source.removeprefix(PREFIX), key_of(setup.source.action_mask)
            recording = read_minari(dataset_id, setup.observations, setup.actions, key)
            return checked(recording, setup, source)
        if (path := Path(source).expanduser()).is_file():
            with open_recording(path) as arrays:
                return checked(arrays, setup, source)
        if not path.exists():
            raise UsageError(
                f"demonstrations names {source}, which does not exist. Give an .npz file, a run or "
                f"model folder, a controller's module:callable, or {PREFIX}<dataset id>."
            )
        source = _saved_policy(find_model(path), *spaces.values())
    if not callable(source) or isinstance(source, type):
        raise UsageError(f"{source!r} is no controller. Give a function f(observation) -> action.")
    for role, space in spaces.items() if isinstance(source, Policy) else ():
        if fault := mismatch(role, describe(getattr(source, f"{role}_space")), space):
            raise UsageError(f"The policy of demonstrations was trained on {fault}.")
    return Controller(source, setup.actions.space)


def _saved_policy(folder: Path, *spaces: Any) -> Policy:
    read_description(folder).check_spaces(spaces[0], spaces[1], folder)
    if (policy := read_policy(folder)) is None:
        raise UsageError(
            f"The actor in {folder} has layers of your own. Set demonstrations to "
            "load_policy(folder, cfg), with the config that trained it."
        )
    return policy
