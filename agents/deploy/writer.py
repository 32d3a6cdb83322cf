"""An agent as the files of a model folder."""

import io
import json
import logging
from typing import TYPE_CHECKING

import numpy as np

from agents.deploy.folder import DESCRIPTION_FILE, Description
from agents.deploy.policy_model import PolicyModel
from agents.models.h5_writer import H5Writer, why_not_plain
from agents.storage import FORMAT_VERSION, write_state

if TYPE_CHECKING:
    from agents.agent import Agent

log = logging.getLogger("agents")


class ModelWriter:
    """Finds out once what plain h5 can hold, and says so if something cannot."""

    def __init__(self, agent: "Agent") -> None:
        self._agent, self._writers = agent, {}
        self.policy: PolicyModel | None = None
        config = agent.config
        is_custom = config.actor_model or config.critic_model or config.encoder_model
        for name, network in agent.saved_networks().items():
            reason = why_not_plain(network) if is_custom else None
            self._writers[f"{name}.h5"] = H5Writer(network, whole=reason is None)
            if reason:
                no_policy = ", and there is no policy.h5" * (name == "actor")
                log.warning(
                    f"The {name} cannot be stored as plain h5: {reason}. So {name}.h5 holds its "
                    f"weights alone{no_policy}. Loading and resuming work with this config."
                )
            elif name == "actor":
                scaling = agent.normalizer.scaling
                self.policy = PolicyModel(network, agent.observations, agent.actions, scaling)
                self._writers["policy.h5"] = H5Writer(self.policy.model)

    def files(self, step: int) -> dict[str, bytes]:
        """The present weights and moments, described as those of the given step."""
        agent = self._agent
        weights = agent.checked_weights()
        if self.policy:
            self.policy.follow(agent.normalizer.scaling)
        log_std, moments = io.BytesIO(), io.BytesIO()
        np.save(log_std, weights[id(agent.log_std_stateless)], allow_pickle=False)
        write_state(moments, {"format_version": FORMAT_VERSION, **agent.normalizer.state()})
        cap = agent.config.settings_at(step).get("clip_eplength")
        description = Description(
            algorithm=agent.algorithm,
            environment=agent.source.name,
            step=step,
            max_episode_steps=int(cap) if cap else None,
            observations=agent.observations,
            actions=agent.actions,
            recipe=agent.host_actor.recipe,
        )
        return {
            **{name: writer.render(weights) for name, writer in self._writers.items()},
            "logstd.npy": log_std.getvalue(),
            "env.npz": moments.getvalue(),
            DESCRIPTION_FILE: json.dumps(description.to_json()).encode(),
        }
