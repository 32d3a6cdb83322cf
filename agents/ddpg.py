"""Deep deterministic policy gradient (arXiv 1509.02971)."""

if __name__ == "__main__":  # before TensorFlow's import, so that --help is quick
    from agents.cli.train import main

    raise SystemExit(main("ddpg"))

from dataclasses import dataclass
from typing import Any

import agents.backend  # noqa: F401

import keras
import tensorflow as tf

from agents.acting.actions import ActionLayout
from agents.acting.carries import Carry, CorrelatedNoise
from agents.acting.description import Exploration
from agents.collect.transitions import Transitions
from agents.config import (
    LinearSchedule,
    Scheduled,
    Scope,
    choice,
    defaults,
    flag,
    key,
    number,
    with_default,
)
from agents.learner import Figures, Settings
from agents.models.networks import NetworkFactory, first_copy, forward
from agents.models.optimizer import adam
from agents.off_policy import GAINS, OffPolicyAgent, OffPolicyConfig
from agents.replay.store import Sample


@dataclass(frozen=True, kw_only=True)
class DDPGConfig(OffPolicyConfig):
    by_task = defaults.DDPG

    tau: float = with_default(OffPolicyConfig, "tau", 0.01)
    noise: str = key(
        "gaussian", choice("ou", "gaussian"), "Ornstein-Uhlenbeck or independent noise."
    )
    noise_sigma: Scheduled = key(
        LinearSchedule(0.3, 0.1), number(0), "The noise's scale.", scheduled=True
    )
    noise_theta: float = key(0.15, number(0, 1), "The share of OU noise that fades in a step.")
    critic_layer_norm: bool = key(
        True, flag, "Normalise the default critic's hidden layers.", scope=Scope.MODEL
    )


class DDPGAgent(OffPolicyAgent):
    algorithm = "ddpg"
    Config = DDPGConfig
    config: DDPGConfig
    critic_copies = 1
    late_columns = (
        *(f"critic_losses/{name}_loss" for name in ("total", "value", "reg")),
        *(f"actor_losses/{name}_loss" for name in ("total", "reg")),
        *("mean_q", "mean_target", "optimizer/actor_lr", "optimizer/critic_lr"),
    )

    @classmethod
    def check_actions(cls, actions: ActionLayout) -> None:
        actions.require_bounded_box(cls.__name__)

    def create(self, networks: NetworkFactory) -> None:
        super().create(networks)
        config, size = self.config, self.actions.action_size
        self.actor, self.target_actor = (self.new_actor(networks) for _ in range(2))
        options: dict[str, Any] = {**GAINS, "layer_norm": config.critic_layer_norm}
        self.critic, self.target_critic = (
            networks.action_critic(size, self.critic_copies, **options) for _ in range(2)
        )
        self._first_critic = first_copy(self.critic) if self.critic_copies > 1 else self.critic
        self.move_targets(1.0)
        self.actor_optimizer = adam(self.actor.trainable_variables, config.adam_actor_epsilon)
        self.critic_optimizer = adam(self.critic.trainable_variables, config.adam_critic_epsilon)

    def new_actor(self, networks: NetworkFactory) -> keras.Model:
        return networks.bounded_actor(self.actions.action_size, **GAINS)

    def targets(self) -> list[tuple[keras.Model, keras.Model]]:
        return [(self.target_actor, self.actor), (self.target_critic, self.critic)]

    def exploration(self, settings: Settings) -> Exploration:
        return Exploration(settings["noise_sigma"], uniform=self.acts_uniformly)

    def carries(self) -> list[Carry]:
        kept = 1 - self.config.noise_theta
        is_correlated = self.config.noise == "ou" and kept
        return [*super().carries(), *([CorrelatedNoise(kept)] if is_correlated else [])]

    def update(self, transitions: Transitions, settings: Settings) -> Figures:
        figures = {"noise_sigma": settings["noise_sigma"]} | super().update(transitions, settings)
        return figures | self.rates(settings, "actor", "critic")

    def prepare(self, settings: Settings) -> None:
        self.actor_optimizer.learning_rate.assign(settings["adam_actor_alpha"])
        self.critic_optimizer.learning_rate.assign(settings["adam_critic_alpha"])

    def learn_from(
        self, sample: Sample, seed: tf.Tensor, settings: Settings
    ) -> tuple[Any, Figures]:
        """Fit Q to y = r + γ (1 − terminated) Q′(s′, π′(s′)), and then improve the actor."""
        next_action = self.target_action(sample.next_observation, seed)
        next_values = forward(self.target_critic, [*sample.next_observation, next_action])
        next_value = tf.reduce_min(next_values, axis=1)  # over the critic's copies
        errors, figures = self.fit_critic(sample, self.td_target(sample, next_value))
        return errors, figures | self.improve_actor(sample.observation)

    def target_action(self, next_observation: Any, seed: tf.Tensor) -> tf.Tensor:
        return forward(self.target_actor, next_observation)

    def improve_actor(self, observation: Any) -> Figures:
        """Ascend Q(s, π(s)), and let the targets follow."""

        def objective(action: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            value = forward(self._first_critic, [*observation, action])
            return -tf.reduce_mean(value), value

        figures = self.descend_actor(observation, objective)
        self.move_targets(self.config.tau)
        return figures
