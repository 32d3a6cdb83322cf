"""A trained policy on its own: raw observations in, the environment's actions out."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import agents
from agents.deploy.folder import (
    COPY_AGAIN,
    Description,
    PathLike,
    find_model,
    read_description,
    read_log_std,
)
from agents.envs.actions import ActionLayout
from agents.envs.normalize_wrapper import load_moments
from agents.envs.normalizer import Normalizer, Scaling
from agents.envs.observations import ObservationLayout, Parts
from agents.errors import UsageError
from agents.models.h5_reader import H5Model, read_h5
from agents.models.numpy_network import NumpyNetwork
from agents.startup import import_tensorflow

if TYPE_CHECKING:
    from agents.agent import Agent

Network = Callable[[Parts], np.ndarray]


class Policy:
    """`policy(observation) -> action`, for one observation at a time."""

    def __init__(
        self,
        observations: ObservationLayout,
        actions: ActionLayout,
        scaling: Scaling,
        network: Network,
        log_std: np.ndarray,
    ) -> None:
        self.observation_space, self.action_space = observations.space, actions.space
        self._observations, self._actions = observations, actions
        self._scaling, self._network, self._std = scaling, network, np.exp(log_std)

    def __call__(self, observation: Any) -> Any:
        """The deterministic action."""
        return self._act(self._scores(observation))

    def sample(self, observation: Any, rng: np.random.Generator) -> Any:
        """An action with the noise of training."""
        return self._act(self._scores(observation) + self._actions.draw_noise(rng, 1, self._std))

    def _scores(self, observation: Any) -> np.ndarray:
        parts = tuple([part[None] for part in self._observations.encode(observation)])
        return self._network(self._scaling(parts))

    def _act(self, scores: np.ndarray) -> Any:
        return self._actions.to_env(self._actions.choose(scores))[0]


def load_policy(path: PathLike, cfg: Mapping[str, Any] | None = None) -> Policy:
    """The policy of a model folder, or of a run folder's last model.

    It runs in NumPy, without importing TensorFlow, where the actor's layers allow. `cfg` is the
    training config, and is needed only for an actor that plain h5 cannot hold.
    """
    folder = find_model(path)
    description = read_description(folder)
    actor, log_std = read_h5(folder / "actor.h5"), read_log_std(folder)
    if not actor.has_architecture and description.recipe is None:
        return rebuilt_agent(folder, description, cfg).policy()
    normalizer = Normalizer(description.observations)
    load_moments(normalizer, folder / "env.npz")
    network = _network(actor, description)
    _check_fit(network, log_std, description, folder)
    return Policy(
        description.observations, description.actions, normalizer.scaling, network, log_std
    )


def rebuilt_agent(folder: Path, description: Description, cfg: Mapping[str, Any] | None) -> "Agent":
    """An agent with the folder's weights, for an actor whose layers are known only to `cfg`."""
    if cfg is None:
        raise UsageError(
            f"{folder / 'actor.h5'} holds weights alone, since its model has code of your own. "
            "Pass the training config too: cfg in Python, or --cfg FILE.py on the command line."
        )
    # The machine that runs a policy may lack the GPU that trained it.
    just_acting = {"log_dir": None, "workers": 0, "device": "cpu"}
    return agents.agent_class(description.algorithm)(
        {**cfg, **just_acting, "model_load_path_prefix": folder}
    )


def _network(actor: H5Model, description: Description) -> Network:
    if description.recipe is not None:
        try:
            return NumpyNetwork(description.recipe, actor.weights)
        except (LookupError, TypeError, ValueError):
            raise UsageError(f"{actor.path} is another model's file. {COPY_AGAIN}") from None
    import_tensorflow()
    from agents.maths.program import Program
    from agents.models.networks import forward

    model = actor.load()
    return Program(lambda inputs: forward(model, inputs), "/CPU:0", jit_compile=False)


def _check_fit(network: Network, log_std: np.ndarray, of: Description, folder: Path) -> None:
    try:
        shape = network(tuple(x.astype(np.float32) for x in of.observations.allocate(1))).shape
    except (LookupError, TypeError, ValueError):
        shape = ()
    if shape != (1, of.actions.score_size):
        raise UsageError(f"{folder / 'actor.h5'} is another model's file. {COPY_AGAIN}")
    if len(log_std) not in (1, len(of.actions.continuous_scores)):
        raise UsageError(f"{folder / 'logstd.npy'} is another model's file. {COPY_AGAIN}")
