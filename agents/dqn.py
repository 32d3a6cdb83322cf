"""Deep Q-learning (arXiv 1312.5602): double (arXiv 1509.06461) and dueling (arXiv 1511.06581)."""

if __name__ == "__main__":  # before TensorFlow's import, so that --help is quick
    from agents.cli.train import main

    raise SystemExit(main("dqn"))

import math
from dataclasses import dataclass
from typing import Any

import agents.backend  # noqa: F401

import keras
import tensorflow as tf

from agents.acting.actions import ActionLayout
from agents.acting.behaviour import Exploration
from agents.acting.heads import Greedy
from agents.agent import Figures, Settings
from agents.collect.transitions import Transitions
from agents.config import (
    AgentConfig,
    LinearSchedule,
    Scheduled,
    Scope,
    flag,
    key,
    number,
    whole,
    with_default,
)
from agents.config.environment import mask_source
from agents.config.keys import positive
from agents.deploy.folder import PathLike
from agents.errors import UsageError
from agents.imitation.cloning import Cloning
from agents.imitation.fitting import Examples
from agents.maths.losses import huber
from agents.models.networks import NetworkFactory, forward, regularization
from agents.models.optimizer import adam, follow, minimize
from agents.off_policy import GAINS, OffPolicyAgent, OffPolicyConfig
from agents.replay.store import Sample

CLONE_MARGIN = 0.1  # of the values' size


@dataclass(frozen=True, kw_only=True)
class DQNConfig(OffPolicyConfig):
    unused = (
        *("adam_actor_alpha", "adam_actor_epsilon"),
        *("actor_regloss_factor", "clip_policy_gradient_norm"),
    )

    policy_rate = "adam_critic_alpha"
    clone_defaults = {
        "n_step": 5,
        "exploration_rate": 0.1,
    }  # ε = 1 would fill replay with noise

    hidden_sizes: tuple[int, ...] = with_default(AgentConfig, "hidden_sizes", (128, 128))
    batchsize: int = with_default(OffPolicyConfig, "batchsize", 128)
    clip_critic_gradient_norm: float | None = with_default(
        AgentConfig, "clip_critic_gradient_norm", 10.0
    )
    imitation_factor: Scheduled = with_default(
        OffPolicyConfig, "imitation_factor", LinearSchedule(0.4, 0, 20_000)
    )
    tau: float = key(1.0, number(0, 1, above=True), "The share of the way that the target moves.")

    target_update_interval: int = key(250, whole(1), "Environment steps between its moves.")
    exploration_rate: Scheduled = key(
        LinearSchedule(1.0, 0.05, 10_000),
        number(0, 1),
        "ε, the chance of a random action.",
        scheduled=True,
    )
    exploration_repeat: int = key(
        1, whole(1, 1000), "About how many steps a random action lasts (arXiv 2006.01782)."
    )
    double: bool = key(True, flag, "The network picks the next action, and the target values it.")
    dueling: bool = key(
        True, flag, "Q is a state's value plus each action's advantage.", scope=Scope.MODEL
    )
    huber_delta: float = key(1.0, positive, "The error from which the loss grows in a line.")
    action_mask: Any = key(
        False, mask_source, "Never choose what the environment's mask forbids.", scope=Scope.TASK
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.actor_model and self.critic_model:
            raise UsageError("DQN has one network. Keep one of actor_model and critic_model.")


class DQNAgent(OffPolicyAgent):
    """Its one network gives Q(s, ·), and so is both `actor` and `critic`."""

    algorithm = "dqn"
    Config = DQNConfig
    config: DQNConfig
    action_heads = (Greedy,)
    late_columns = (
        *(f"critic_losses/{name}_loss" for name in ("total", "value", "reg")),
        *("mean_q", "mean_target", "optimizer/critic_lr"),
    )

    @classmethod
    def check_actions(cls, actions: ActionLayout) -> None:
        actions.require_one_choice(cls.__name__, Greedy)

    def create(self, networks: NetworkFactory) -> None:
        super().create(networks)
        config = self.config
        self.actor, self.target_critic = (self.new_actor(networks) for _ in range(2))
        self.critic = self.actor
        follow(self.target_critic, self.critic, 1.0)
        # Only a record of log ε, for logstd.npy.
        self.log_std_stateless = self.add_weight((1,), "zeros", trainable=False, name="log_std")
        self._record_rate(config.settings_at(0))
        self.critic_optimizer = adam(self.critic.trainable_variables, config.adam_critic_epsilon)

    def new_actor(self, networks: NetworkFactory) -> keras.Model:
        return networks.action_values(self.actions.width, self.config.dueling, **GAINS)

    def imitation_loss(self, shown: Examples) -> tf.Tensor:
        """Q fits the returns, and puts the shown action ahead of the others (arXiv 1704.03732)."""
        values = forward(self.critic, shown.observation)
        error = _of(tf.cast(shown.action[:, 0], tf.int32), values) - shown.value
        label = tf.cast(shown.label[:, 0], tf.int32)
        size = tf.reduce_mean(tf.abs(shown.value))
        shortfall = self._shortfall(values, label, shown.mask, tf.where(size > 0, size, 1.0))
        # Returns are noisy, and the policy comes first.
        return 0.1 * shown.has_value * tf.square(error) + tf.square(shortfall)

    def after_cloning(self, cloning: Cloning) -> None:
        super().after_cloning(cloning)
        follow(self.target_critic, self.critic, 1.0)

    def _shortfall(
        self, values: tf.Tensor, label: tf.Tensor, mask: Any, size: tf.Tensor
    ) -> tf.Tensor:
        """`[B]`: how far the labelled action is from leading every allowed other by the margin."""
        rivals = values + CLONE_MARGIN * size * (1 - tf.one_hot(label, values.shape[1]))
        return tf.reduce_max(self.actions.masked_in_graph(rivals, mask), axis=1) - _of(
            label, values
        )

    def saved_networks(self) -> dict[str, keras.Model]:
        return {"actor": self.actor}

    def load_model(self, path: PathLike) -> None:
        super().load_model(path)
        follow(self.target_critic, self.critic, 1.0)

    def exploration(self, settings: Settings) -> Exploration:
        return Exploration(self._chance(settings), self.noise_memory(), self.acts_uniformly)

    def noise_memory(self) -> float:
        return Greedy.memory_lasting(self.config.exploration_repeat)

    def state_value(self, observation: Any) -> tf.Tensor:
        return tf.reduce_max(forward(self.critic, observation), axis=1)

    def masked_value(self, observation: Any, mask: Any) -> tf.Tensor:
        values = forward(self.critic, observation).numpy()
        return tf.reduce_max(self.actions.masked(values, mask), axis=1)

    def update(self, transitions: Transitions, settings: Settings) -> Figures:
        self._record_rate(settings)
        figures = {"exploration_rate": settings["exploration_rate"]}
        return figures | super().update(transitions, settings) | self.rates(settings, "critic")

    def prepare(self, settings: Settings) -> None:
        self.critic_optimizer.learning_rate.assign(settings["adam_critic_alpha"])

    def learn_from(
        self, sample: Sample, seed: tf.Tensor, settings: Settings
    ) -> tuple[Any, Figures]:
        """Descend mean(w Huber(y − Q(s, a))), with y = r + γ (1 − terminated) Q′(s′, a′)."""
        config = self.config
        target = self.td_target(sample, self._next_value(sample))
        with tf.GradientTape() as tape:
            action = tf.cast(sample.action[:, 0], tf.int32)
            value = _of(action, forward(self.critic, sample.observation))
            fit_loss = tf.reduce_mean(sample.weight * huber(target - value, config.huber_delta))
            reg_loss = regularization(self.critic, config.critic_regloss_factor)
            loss = fit_loss + reg_loss
            if self.clone is not None:
                loss += self.imitation_factor * self._pull_to_clone(sample)
        minimize(self.critic_optimizer, tape, loss, self.critic, config.clip_critic_gradient_norm)
        follow(self.target_critic, self.critic, config.tau, when=self._is_target_due())
        return tf.abs(target - value), {
            "critic_losses/total_loss": loss,
            "critic_losses/value_loss": fit_loss,
            "critic_losses/reg_loss": reg_loss,
            "mean_q": tf.reduce_mean(value),
            "mean_target": tf.reduce_mean(target),
        }

    def _pull_to_clone(self, sample: Sample) -> tf.Tensor:
        """In the next states, since replay has their masks. Where an episode ends, it is 0."""
        seen, mask = sample.next_observation, sample.next_mask
        cloned, values = forward(self.clone, seen), forward(self.critic, seen)
        label = tf.argmax(self.actions.masked_in_graph(cloned, mask), 1, tf.int32)
        size = tf.reduce_mean(tf.abs(_of(label, cloned)))
        shortfall = tf.maximum(self._shortfall(values, label, mask, size), 0.0)
        return tf.reduce_mean(
            huber(tf.where(sample.terminated, 0.0, shortfall), self.config.huber_delta)
        )

    def _next_value(self, sample: Sample) -> tf.Tensor:
        """Q′(s′, a′), where a′ is the best allowed action. It is 0 if none is allowed."""
        values = forward(self.target_critic, sample.next_observation)
        ranks = forward(self.critic, sample.next_observation) if self.config.double else values
        best = tf.argmax(self.actions.masked_in_graph(ranks, sample.next_mask), 1, tf.int32)
        return _of(
            best, tf.where(sample.next_mask, values, 0.0) if self.config.action_mask else values
        )

    def _is_target_due(self) -> tf.Tensor:
        """Updates stand for their share of steps, so blocks and `num_envs` change nothing."""
        config, updates = self.config, tf.cast(self.critic_optimizer.iterations, tf.int64)
        period = config.target_update_interval * config.gradient_updates_per_step
        return updates * config.transitions_per_step % period < config.transitions_per_step

    def _record_rate(self, settings: Settings) -> None:
        self.log_std_stateless.assign([math.log(max(self._chance(settings), 1e-12))])

    def _chance(self, settings: Settings) -> float:
        """That a random action begins."""
        return settings["exploration_rate"] / self.config.exploration_repeat


def _of(action: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Each row's value of its action. The gradient of a gather would be a slow scatter."""
    return tf.reduce_sum(values * tf.one_hot(action, values.shape[1]), axis=1)
