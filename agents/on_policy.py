"""What algorithms with a stochastic actor and a critic of states share."""

from dataclasses import dataclass
from typing import Any

import agents.backend  # noqa: F401

import keras
import numpy as np
import tensorflow as tf

from agents.acting.behaviour import Exploration
from agents.acting.distribution import ActionDistribution
from agents.agent import Agent, Figures, Settings
from agents.config import OnPolicyConfig, flag, key, number
from agents.config.environment import mask_source
from agents.experience.transitions import Transitions
from agents.maths.minibatches import merge_time
from agents.maths.returns import advantages, explained_variance
from agents.models.networks import forward


@dataclass(frozen=True, kw_only=True)
class StochasticConfig(OnPolicyConfig):
    log_std_init: float | None = key(
        0.0,
        number(-20, 20),
        "The first log-std of continuous actions. None keeps a loaded model's.",
        optional=True,
        fixed=True,
    )
    shared_log_std: bool = key(False, flag, "One log-std for all action dimensions.")
    action_mask: Any = key(False, mask_source, "Never choose what the environment's mask forbids.")


class OnPolicyAgent(Agent):
    config: OnPolicyConfig

    def add_log_std(self, initial: float | None, shared: bool) -> keras.Variable:
        """The log-std of continuous actions, which does not depend on the state."""
        count = self.actions.log_std_size
        shape = (min(count, 1) if shared else count,)
        return self.add_weight(shape, keras.initializers.Constant(initial or 0.0), name="log_std")

    def warm_start(self) -> None:
        super().warm_start()
        if self.config.model_load_path_prefix and isinstance(self.config, StochasticConfig):
            first = self.given_or_loaded("log_std_init", None)
            if first is not None:
                self.log_std_stateless.assign(np.full(self.log_std_stateless.shape, first))

    def exploration(self, settings: Settings) -> Exploration:
        # Reading a variable costs a few percent of a small iteration, even an empty one.
        is_empty = self.log_std_stateless.shape[0] == 0
        return Exploration(std=np.exp([] if is_empty else self.log_std_stateless.numpy()))

    def policy_variables(self) -> list[Any]:
        return [*self.actor.trainable_variables, self.log_std_stateless]

    def distribution(
        self, scores: tf.Tensor, log_std: Any = None, mask: Any = ()
    ) -> ActionDistribution:
        """The distribution of actions for scores `[B, K]`, by default with the present log-std."""
        log_std = self.log_std_stateless if log_std is None else log_std
        scores = self.actions.masked_in_graph(scores, mask)
        return ActionDistribution(self.actions.heads, scores, tf.convert_to_tensor(log_std))

    def estimate(
        self, critic: keras.Model, batch: Transitions, reward: tf.Tensor, monte_carlo: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """A critic's values, the advantages of `reward`, and the critic's targets: `[T * N]`."""
        value, next_value = (
            tf.reshape(forward(critic, merge_time(parts)), reward.shape)
            for parts in (batch.observation, batch.next_observation)
        )
        terms = (reward, value, next_value, batch.terminated, batch.truncated, self.config.gamma)
        advantage = advantages(*terms, self.config.gae_lambda)
        target = value + (advantages(*terms, 1.0) if monte_carlo else advantage)
        return merge_time((value, advantage, target))


def estimate_figures(value: tf.Tensor, advantage: tf.Tensor, target: tf.Tensor) -> Figures:
    """What `estimate` found, for the logs."""
    return {
        "env_metrics/avg_returns_per_step": tf.reduce_mean(target),
        "env_metrics/avg_advantages_per_step": tf.reduce_mean(advantage),
        "env_metrics/returns_per_step": target,
        "env_metrics/advantages_per_step": advantage,
        "explained_variance": explained_variance(value, target),
    }
