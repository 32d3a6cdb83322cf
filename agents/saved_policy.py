"""`load_policy`, and the networks that it builds when a folder alone is not enough."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agents.acting.behaviour import Behaviour
from agents.acting.policy import Policy
from agents.algorithms import agent_class
from agents.config.sources import load_config
from agents.deploy.description import COPY_AGAIN, DESCRIPTION_FILE, read_description
from agents.deploy.folder import PathLike, find_model, read_policy
from agents.errors import UsageError
from agents.system.storage import read_versioned_json

if TYPE_CHECKING:
    from agents.learner import Learner


def load_policy(path: PathLike, cfg: Mapping[str, Any] | None = None) -> Policy:
    """The policy of a model folder, or of a run folder's last model.

    It runs in NumPy, without importing TensorFlow, where the actor's layers allow. `cfg` is the
    training config, and is needed only for an actor that plain h5 cannot hold.
    """
    folder = find_model(path)
    if (policy := read_policy(folder)) is None:
        learner, saved = rebuilt(folder, cfg), read_description(folder).policy
        policy = Policy(
            Behaviour(saved, learner.normalizer.actor_scaling, learner.host_actor.network())
        )
    policy.origin = folder
    return policy


def config_for(folder: Path | None, source: str | None) -> dict[str, Any]:
    """What `--cfg` names. It may define the model's heads, so the description is read after it."""
    if not source:
        return {}
    about = read_versioned_json(folder / DESCRIPTION_FILE, COPY_AGAIN) if folder else {}
    return load_config(source, str(about.get("algorithm", "ppo")))


def rebuilt(folder: Path, cfg: Mapping[str, Any] | None) -> "Learner":
    """The folder's weights in networks whose layers are known only to `cfg`."""
    if cfg is None:
        raise UsageError(
            f"{folder / 'actor.h5'} holds weights alone, since its model has code of your own. "
            "Pass the training config too: cfg in Python, or --cfg FILE.py on the command line."
        )
    model = read_description(folder)
    kind = agent_class(model.algorithm)
    from agents.runs.recall import network_keys
    from agents.training.first_weights import load_model

    # The machine that runs a policy may lack the GPU that trained it.
    own = {"environment": model.environment, **network_keys(folder, kind.Config)}
    config = kind.Config.from_dict({**own, **cfg, "device": "cpu"})
    load_model(learner := kind.for_task(config, model.learning_task), folder)
    return learner
