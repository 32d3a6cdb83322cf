"""Deep Q-learning (arXiv 1312.5602): double (arXiv 1509.06461) and dueling (arXiv 1511.06581)."""

if __name__ == "__main__":  # before TensorFlow's import, so that --help is quick
    from agents.cli.train import main

    raise SystemExit(main("dqn"))

from dataclasses import dataclass
from typing import Any

import agents.backend  # noqa: F401

import keras
import tensorflow as tf

from agents.acting.actions import ActionLayout
from agents.acting.carries import Carry, RepeatedChoice
from agents.acting.description import Exploration
from agents.acting.heads import Greedy
from agents.collect.transitions import Transitions
from agents.config import AgentConfig, LinearSchedule, Scheduled, defaults
from agents.config.environment import mask_source
from agents.config.keys import Scope, flag, key, number, positive, whole, with_default
from agents.config.sets import choose_from_key
from agents.errors import UsageError
from agents.imitation.losses import margin_loss
from agents.learner import Figures, Origin, Settings
from agents.maths.losses import huber, value_of
from agents.models.networks import NetworkFactory, forward
from agents.models.optimizer import adam
from agents.off_policy import GAINS, OffPolicyAgent, OffPolicyConfig
from agents.replay.store import Sample


@dataclass(frozen=True, kw_only=True)
class DQNConfig(OffPolicyConfig):
    unused = (
        *("adam_actor_alpha", "adam_actor_epsilon"),
        *("actor_regloss_factor", "clip_policy_gradient_norm", "critic_only"),
    )

    policy_rate = "adam_critic_alpha"
    by_task = defaults.DQN
    clone_defaults = {"exploration_rate": 0.1}  # ε = 1 would fill replay with noise

    n_step: int = with_default(OffPolicyConfig, "n_step", 5)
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
    double: bool = key(True, flag, "The network picks the next action, and the target values it.")
    dueling: bool = key(
        True, flag, "Q is a state's value plus each action's advantage.", scope=Scope.MODEL
    )
    huber_delta: float = key(1.0, positive, "The error from which the loss grows in a line.")
    choose_from: str | None = choose_from_key()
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
    critic_takes_action = False
    imitation_loss = margin_loss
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
        self.move_targets(1.0)
        self.most_exploration = 1.0
        self.critic_optimizer = adam(self.critic.trainable_variables, config.adam_critic_epsilon)

    def new_actor(self, networks: NetworkFactory) -> keras.Model:
        return networks.action_values(self.actions.width, self.config.dueling, **GAINS)

    def targets(self) -> list[tuple[keras.Model, keras.Model]]:
        return [(self.target_critic, self.critic)]

    def saved_networks(self) -> dict[str, keras.Model]:
        return {"actor": self.actor}

    def weights_replaced(self, origin: Origin) -> None:
        """A schedule of ε that starts at 1 would throw the policy away."""
        super().weights_replaced(origin)
        starts_at_random = self.config.settings_at(0)["exploration_rate"] == 1
        if origin.model and starts_at_random and callable(self.config.exploration_rate):
            saved = origin.model.policy
            repeats = [x.steps for x in saved.carries if isinstance(x, RepeatedChoice)]
            self.most_exploration = float(saved.exploration.scale[0]) * max(repeats, default=1)

    def exploration(self, settings: Settings) -> Exploration:
        """The scale is the chance that a random action begins."""
        chance = self._epsilon(settings) / self.config.exploration_repeat
        return Exploration(chance, uniform=self.acts_uniformly)

    def carries(self) -> list[Carry]:
        steps = self.config.exploration_repeat
        return [RepeatedChoice(steps)] if steps > 1 else []

    def state_value(self, observation: Any, mask: Any = ()) -> tf.Tensor:
        values = self.actions.masked_in_graph(forward(self.critic, observation), mask)
        return tf.reduce_max(values, axis=1)

    def update(self, transitions: Transitions, settings: Settings) -> Figures:
        figures = {"exploration_rate": self._epsilon(settings)}
        return figures | super().update(transitions, settings) | self.rates(settings, "critic")

    def prepare(self, settings: Settings) -> None:
        self.critic_optimizer.learning_rate.assign(settings["adam_critic_alpha"])

    def learn_from(
        self, sample: Sample, seed: tf.Tensor, settings: Settings
    ) -> tuple[Any, Figures]:
        """Descend mean(w Huber(y − Q(s, a))), with y = r + γ (1 − terminated) Q′(s′, a′)."""
        target = self.td_target(sample, self._next_value(sample))

        def judge() -> tuple[tf.Tensor, tf.Tensor]:
            action = tf.cast(sample.action[:, 0], tf.int32)
            return value_of(action, forward(self.critic, sample.observation))[:, None], target

        errors, figures = self.descend_critic(sample, judge)
        self.move_targets(self.config.tau, when=self._is_target_due())
        return errors, figures

    def critic_loss(self, errors: tf.Tensor) -> tf.Tensor:
        return huber(errors[:, 0], self.config.huber_delta)

    def _next_value(self, sample: Sample) -> tf.Tensor:
        """Q′(s′, a′), where a′ is the best allowed action. It is 0 if none is allowed."""
        values = forward(self.target_critic, sample.next_observation)
        ranks = forward(self.critic, sample.next_observation) if self.config.double else values
        best = tf.argmax(self.actions.masked_in_graph(ranks, sample.next_mask), 1, tf.int32)
        if self.task.is_masked:
            values = tf.where(sample.next_mask, values, 0.0)
        return value_of(best, values)

    def _is_target_due(self) -> tf.Tensor:
        """Updates stand for their share of steps, so blocks and `num_envs` change nothing."""
        config, updates = self.config, tf.cast(self.critic_optimizer.iterations, tf.int64)
        period = config.target_update_interval * config.gradient_updates_per_step
        return updates * config.transitions_per_step % period < config.transitions_per_step

    def _epsilon(self, settings: Settings) -> float:
        return min(settings["exploration_rate"], self.most_exploration)
