"""Soft actor-critic with a learned α (arXiv 1812.05905), and CrossQ's critic (1902.05605)."""

if __name__ == "__main__":  # before TensorFlow's import, so that --help is quick
    from agents.cli.train import main

    raise SystemExit(main("sac"))

import math
from dataclasses import dataclass
from typing import Any

import agents.backend  # noqa: F401

import keras
import tensorflow as tf

from agents.acting.actions import ActionLayout
from agents.acting.carries import Carry, CorrelatedNoise
from agents.acting.description import Exploration
from agents.acting.heads import SquashedGaussian
from agents.collect.transitions import Transitions
from agents.compiler.loops import only_if
from agents.config import Scope, defaults, flag, key, number, whole
from agents.config.keys import MOST, auto_or, positive
from agents.errors import UsageError
from agents.imitation.losses import squashed_loss
from agents.learner import Figures, Origin, Settings
from agents.models.networks import NetworkFactory, ends_in_tanh, forward
from agents.models.optimizer import adam
from agents.off_policy import OffPolicyAgent, OffPolicyConfig
from agents.replay.store import Sample

# The first α beside a fitted critic, for each unit of value and of action. At 1, entropy may
# outweigh all reward.
ALPHA_A_VALUE = 0.0005


@dataclass(frozen=True, kw_only=True)
class SACConfig(OffPolicyConfig):
    # A fitted critic needs its layers normalised (arXiv 2302.02948), and begins without entropy.
    clone_defaults = {"critic_layer_norm": True, "center_entropy": True}
    by_task = defaults.SAC

    entropy_factor: float | str = key("auto", auto_or(number(0)), "α. 'auto' learns it.")
    entropy_factor_init: float | None = key(
        0.01,
        positive,
        "The α that 'auto' starts from. None keeps a loaded model's.",
        optional=True,
        scope=Scope.START,
    )
    target_entropy: float | str = key(
        "auto", auto_or(number()), "What α aims for. 'auto' is −1 for each action dimension."
    )
    center_entropy: bool = key(False, flag, "Targets count only the entropy above that aim.")
    noise_correlation: float = key(
        0.0, number(0, 0.999), "Of the noise from one step to the next, when acting."
    )
    critic_layer_norm: bool = key(
        False, flag, "Normalise the default critic's hidden layers.", scope=Scope.MODEL
    )
    critic_batch_norm: bool = key(
        False, flag, "Normalise them over the minibatch, and keep no targets.", scope=Scope.MODEL
    )
    policy_delay: int = key(3, whole(1, MOST), "Critic updates for each one of the actor and α.")

    def __post_init__(self) -> None:
        super().__post_init__()
        others = ("critic_layer_norm", "critic_model", "encoder_model", "dict_encoder_model")
        if self.critic_batch_norm and self.tau != OffPolicyConfig.tau:
            raise UsageError("With critic_batch_norm there are no targets. Leave out tau.")
        for name in others if self.critic_batch_norm else ():
            if getattr(self, name):
                raise UsageError(f"critic_batch_norm does not work with {name}. Leave one out.")


class SACAgent(OffPolicyAgent):
    algorithm = "sac"
    Config = SACConfig
    config: SACConfig
    action_heads = (SquashedGaussian,)
    imitation_loss = squashed_loss
    late_columns = (
        *(f"critic_losses/{name}_loss" for name in ("total", "value", "reg")),
        *(f"actor_losses/{name}_loss" for name in ("total", "reg")),
        *("actor_entropy", "entropy_factor", "mean_q", "mean_target"),
        *("optimizer/actor_lr", "optimizer/critic_lr"),
    )

    @classmethod
    def check_actions(cls, actions: ActionLayout) -> None:
        actions.require_bounded_box(cls.__name__, SquashedGaussian)

    def create(self, networks: NetworkFactory) -> None:
        super().create(networks)
        config, size = self.config, self.actions.action_size
        self.actor = self.new_actor(networks)
        if ends_in_tanh(self.actor):
            raise UsageError("SAC squashes actions itself. End actor_model without its tanh.")
        if config.target_entropy != "auto" and float(config.target_entropy) >= size * math.log(2):
            raise UsageError(
                f"No policy reaches target_entropy={config.target_entropy}, since the most is "
                f"{size * math.log(2):.3g} here. 'auto' is {-size}."
            )
        self.critic = self._new_critic(networks)
        if not config.critic_batch_norm:
            self.target_critic = self._new_critic(networks)
            self.move_targets(1.0)
        first = keras.initializers.Constant(math.log(config.entropy_factor_init or 1))
        self.log_alpha = self.add_weight((), first, name="log_alpha")
        momentum = 0.5 if config.critic_batch_norm else 0.9  # nothing else damps its targets
        of_actor, of_critic = self.actor.trainable_variables, self.critic.trainable_variables
        self.actor_optimizer = adam(of_actor, config.adam_actor_epsilon, momentum)
        self.critic_optimizer = adam(of_critic, config.adam_critic_epsilon, momentum)
        self.alpha_optimizer = adam([self.log_alpha], config.adam_actor_epsilon)

    def new_actor(self, networks: NetworkFactory) -> keras.Model:
        return networks.network("actor", self.actions.score_size, head_gain=1.0)

    def targets(self) -> list[tuple[keras.Model, keras.Model]]:
        return [] if self.config.critic_batch_norm else [(self.target_critic, self.critic)]

    def weights_replaced(self, origin: Origin) -> None:
        super().weights_replaced(origin)
        if origin.value_size is not None:
            alpha = ALPHA_A_VALUE * origin.value_size / self.actions.action_size
            self.log_alpha.assign(math.log(max(alpha, 1e-6)))
        self.log_alpha.assign(origin.extras.get("log_alpha", self.log_alpha))

    def initial_values(self) -> dict[str, Any]:
        return {"entropy_factor_init": lambda alpha: self.log_alpha.assign(math.log(alpha))}

    def extras(self) -> dict[str, float]:
        return {"log_alpha": float(self.log_alpha.numpy())}

    def exploration(self, settings: Settings) -> Exploration:
        """n ← c n + sqrt(1 − c²) N(0, 1), which tends to a spread of 1. The actor scales that."""
        fresh = math.sqrt(1 - self.config.noise_correlation**2)
        return Exploration(fresh, uniform=self.acts_uniformly)

    def carries(self) -> list[Carry]:
        kept = self.config.noise_correlation
        return [*super().carries(), *([CorrelatedNoise(kept)] if kept else [])]

    def update(self, transitions: Transitions, settings: Settings) -> Figures:
        return super().update(transitions, settings) | self.rates(settings, "actor", "critic")

    def prepare(self, settings: Settings) -> None:
        self.actor_optimizer.learning_rate.assign(settings["adam_actor_alpha"])
        self.alpha_optimizer.learning_rate.assign(settings["adam_actor_alpha"])
        self.critic_optimizer.learning_rate.assign(settings["adam_critic_alpha"])
        if self.config.entropy_factor != "auto":  # so that a later 'auto' goes on from it
            self.log_alpha.assign(math.log(max(float(self.config.entropy_factor), 1e-8)))

    def learn_from(
        self, sample: Sample, seed: tf.Tensor, settings: Settings
    ) -> tuple[Any, Figures]:
        config = self.config
        is_learned = config.entropy_factor == "auto"
        alpha = tf.exp(self.log_alpha) if is_learned else tf.constant(config.entropy_factor)
        noise, next_noise = tf.unstack(tf.random.stateless_normal((2, *sample.action.shape), seed))

        # y = r + γ (1 − terminated) (min Q′(s′, a′) − α log π(a′|s′))
        next_action, next_log_prob = self.draw_action(
            forward(self.actor, sample.next_observation), next_noise
        )
        if config.center_entropy:
            next_log_prob += self._target_entropy()
        next_inputs = [*sample.next_observation, next_action]

        def judge() -> tuple[tf.Tensor, tf.Tensor]:
            values, next_values = self._values([*sample.observation, sample.action], next_inputs)
            soft_value = tf.reduce_min(next_values, axis=1) - alpha * next_log_prob
            return values, tf.stop_gradient(self.td_target(sample, soft_value))

        errors, figures = self.descend_critic(sample, judge)
        self.move_targets(config.tau)

        def improve_actor() -> Figures:
            return self._improve_actor(sample.observation, noise, alpha)

        is_due = tf.equal(self.critic_optimizer.iterations % config.policy_delay, 0)
        figures |= only_if(is_due, improve_actor) if config.policy_delay > 1 else improve_actor()
        return errors, figures | {"entropy_factor": alpha}

    def draw_action(self, scores: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """An action in [−1, 1] that gradients flow through, and its log π `[B]`."""
        heads: Any = self.actions.heads
        each = [x.reparameterized(scores[:, x.scores], noise[:, x.columns]) for x in heads]
        actions, log_probs = zip(*each, strict=True)
        return tf.concat(actions, axis=1), tf.add_n(log_probs)

    def _new_critic(self, networks: NetworkFactory) -> keras.Model:
        options: dict[str, Any] = {"layer_norm": self.config.critic_layer_norm}
        if self.config.critic_batch_norm:
            options = {"batch_norm": True, "hidden_gain": 1.0, "head_gain": 0.3}
        return networks.action_critic(self.actions.action_size, 2, **options)

    def _values(self, inputs: list[Any], next_inputs: list[Any]) -> tuple[tf.Tensor, tf.Tensor]:
        """Q(s, a) and Q′(s′, a′), each `[B, 2]`."""
        if not self.config.critic_batch_norm:
            return forward(self.critic, inputs), forward(self.target_critic, next_inputs)
        # One pass, so that the same statistics normalise both. Then Q can be its own Q′.
        both = [tf.concat(pair, 0) for pair in zip(inputs, next_inputs, strict=True)]
        return tuple(tf.split(self.critic(both, training=True), 2))

    def _improve_actor(self, observation: Any, noise: tf.Tensor, alpha: tf.Tensor) -> Figures:
        """Descend mean(α log π − min Q), and move log α against the entropy's excess."""
        found = {}

        def objective(scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            action, log_prob = self.draw_action(scores, noise)
            value = tf.reduce_min(forward(self.critic, [*observation, action]), axis=1)
            found["actor_entropy"] = -tf.reduce_mean(log_prob)
            return tf.reduce_mean(alpha * log_prob - value), value

        figures = self.descend_actor(observation, objective) | found
        if self.config.entropy_factor == "auto":
            excess = figures["actor_entropy"] - self._target_entropy()
            self.alpha_optimizer.apply([excess], [self.log_alpha])
        return figures

    def _target_entropy(self) -> float:
        aim = self.config.target_entropy
        return -self.actions.action_size if aim == "auto" else float(aim)
