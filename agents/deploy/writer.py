"""A policy at one step, without its agent, as the files of a model folder."""

import io
import json
import logging
from dataclasses import dataclass

import keras
import numpy as np

from agents.deploy.description import DESCRIPTION_FILE, Description
from agents.deploy.policy_model import PolicyModel
from agents.errors import diverged
from agents.models.h5_writer import H5Writer, why_not_plain
from agents.spaces.normalizer import Normalizer
from agents.system.storage import FORMAT_VERSION, write_state

log = logging.getLogger("agents")


@dataclass(frozen=True)
class Snapshot:
    """The networks are not copies, but the weights and the statistics are."""

    description: Description
    networks: dict[str, keras.Model]  # by the stem of their file
    weights: dict[int, np.ndarray]  # by their variables' `id`
    normalizer: Normalizer
    log_std: np.ndarray


class ModelWriter:
    """For the snapshots of one agent. If its layers are the user's, it tries what h5 can hold."""

    def __init__(self, first: Snapshot, has_own_layers: bool) -> None:
        self._writers, scaling = {}, first.normalizer.actor_scaling
        self.policy: PolicyModel | None = None
        for name, network in first.networks.items():
            reason = why_not_plain(network) if has_own_layers else None
            self._writers[f"{name}.h5"] = H5Writer(network, whole=reason is None)
            if reason:
                no_policy = ", and there is no policy.h5" if name == "actor" else ""
                log.warning(
                    f"The {name} cannot be stored as plain h5: {reason}. So {name}.h5 holds its "
                    f"weights alone{no_policy}. Loading and resuming work with this config."
                )
            elif name == "actor":
                self.policy = PolicyModel(first.description.policy, network, scaling)
                self._writers["policy.h5"] = H5Writer(self.policy.model)
        own = self.policy.model.weights if self.policy else []
        self._constants = {id(x): x.numpy() for x in own if id(x) not in first.weights}

    def files(self, snapshot: Snapshot) -> dict[str, bytes]:
        weights = self._constants | snapshot.weights
        if self.policy:
            weights |= {
                id(x): y for x, y in self.policy.statistics(snapshot.normalizer.actor_scaling)
            }
        if not all(np.isfinite(value).all() for value in weights.values()):
            raise diverged("A weight", snapshot.description.step)
        log_std, statistics = io.BytesIO(), io.BytesIO()
        np.save(log_std, snapshot.log_std, allow_pickle=False)
        write_state(
            statistics, {"format_version": FORMAT_VERSION, **snapshot.normalizer.model_state()}
        )
        return {
            **{name: writer.render(weights) for name, writer in self._writers.items()},
            "logstd.npy": log_std.getvalue(),
            "env.npz": statistics.getvalue(),
            DESCRIPTION_FILE: json.dumps(snapshot.description.to_json()).encode(),
        }
