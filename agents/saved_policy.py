"""`load_policy`, and the agent that it builds when a folder alone is not enough."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agents.acting.policy import Policy
from agents.algorithms import agent_class
from agents.deploy.description import read_description
from agents.deploy.folder import PathLike, find_model, read_policy
from agents.errors import UsageError

if TYPE_CHECKING:
    from agents.agent import Agent


def load_policy(path: PathLike, cfg: Mapping[str, Any] | None = None) -> Policy:
    """The policy of a model folder, or of a run folder's last model.

    It runs in NumPy, without importing TensorFlow, where the actor's layers allow. `cfg` is the
    training config, and is needed only for an actor that plain h5 cannot hold.
    """
    folder = find_model(path)
    policy = read_policy(folder) or rebuilt_agent(folder, cfg).policy()
    policy.origin = folder
    return policy


def rebuilt_agent(folder: Path, cfg: Mapping[str, Any] | None) -> "Agent":
    """An agent with the folder's weights, for an actor whose layers are known only to `cfg`."""
    if cfg is None:
        raise UsageError(
            f"{folder / 'actor.h5'} holds weights alone, since its model has code of your own. "
            "Pass the training config too: cfg in Python, or --cfg FILE.py on the command line."
        )
    # The machine that runs a policy may lack the GPU that trained it, and needs no trial resets.
    just_acting: dict[str, Any] = {
        "log_dir": None,
        "workers": 0,
        "device": "cpu",
        "reseed_interval": 1,
    }
    just_acting |= dict.fromkeys(["eval_environment", "eval_env_kwargs", "eval_interval"])
    just_acting |= {"video_interval": None, "env_schedules": {}}
    kind = agent_class(read_description(folder).algorithm)
    just_acting |= (
        {"buffer_size": 1, "hindsight": False} if "hindsight" in kind.Config.rules() else {}
    )
    agent = kind({**cfg, **just_acting}, _resuming=True)
    agent.load_model(folder)
    return agent
