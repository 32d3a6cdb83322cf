"""Soft actor-critic, with a learned temperature (arXiv 1812.05905)."""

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
from agents.acting.behaviour import Exploration
from agents.acting.heads import SquashedGaussian
from agents.agent import Figures, Settings
from agents.collect.transitions import Transitions
from agents.compiler.loops import only_if
from agents.config import AgentConfig, Scheduled, Scope, flag, key, number, whole, with_default
from agents.config.keys import MOST, auto_or, positive
from agents.deploy.folder import PathLike
from agents.errors import UsageError
from agents.imitation.cloning import CLONE_STD, Cloning
from agents.imitation.fitting import Examples
from agents.models.networks import NetworkFactory, ends_in_tanh, forward, regularization
from agents.models.optimizer import adam, follow
from agents.off_policy import OffPolicyAgent, OffPolicyConfig
from agents.replay.store import Sample

# A clone's first α, for each unit of value and of action. At 1, entropy may outweigh all reward.
CLONE_ALPHA = 0.0005


@dataclass(frozen=True, kw_only=True)
class SACConfig(OffPolicyConfig):
    # A fitted critic needs its layers normalised (arXiv 2302.02948), and begins without entropy.
    clone_defaults = {"n_step": 3, "critic_layer_norm": True, "center_entropy": True}

    adam_actor_alpha: Scheduled = with_default(AgentConfig, "adam_actor_alpha", 1e-3)

    entropy_factor: float | str = key("auto", auto_or(number(0)), "α. 'auto' learns it.")
    entropy_factor_init: float | None = key(
        1.0,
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
    policy_delay: int = key(1, whole(1, MOST), "Critic updates for each one of the actor and α.")


class SACAgent(OffPolicyAgent):
    algorithm = "sac"
    Config = SACConfig
    config: SACConfig
    action_heads = (SquashedGaussian,)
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
        self.critic, self.target_critic = (
            networks.action_critic(size, 2, layer_norm=config.critic_layer_norm) for _ in range(2)
        )
        follow(self.target_critic, self.critic, 1.0)
        first = keras.initializers.Constant(math.log(config.entropy_factor_init or 1))
        self.log_alpha = self.add_weight((), first, name="log_alpha")
        # The actor gives the spread. This scales the fresh noise, for logstd.npy.
        self.log_std_stateless = self.add_weight((1,), "zeros", trainable=False, name="log_std")
        self._record_noise()
        self.actor_optimizer = adam(self.actor.trainable_variables, config.adam_actor_epsilon)
        self.critic_optimizer = adam(self.critic.trainable_variables, config.adam_critic_epsilon)
        self.alpha_optimizer = adam([self.log_alpha], config.adam_actor_epsilon)

    def new_actor(self, networks: NetworkFactory) -> keras.Model:
        return networks.network("actor", self.actions.score_size, head_gain=1.0)

    def imitation_loss(self, shown: Examples) -> tf.Tensor:
        """The spread is set and not learned, since a controller's would be zero."""
        scores = forward(self.actor, shown.observation)
        log_std = tf.concat([scores[:, x.scores][:, x.size :] for x in self.actions.heads], axis=1)
        errors = (self.actions.choose_in_graph(scores) - shown.label, log_std - math.log(CLONE_STD))
        return tf.reduce_sum(tf.square(errors[0]) + 0.1 * tf.square(errors[1]), axis=1)

    def after_cloning(self, cloning: Cloning) -> None:
        super().after_cloning(cloning)
        follow(self.target_critic, self.critic, 1.0)
        alpha = max(CLONE_ALPHA * cloning.value_size / self.actions.action_size, 1e-6)
        self.log_alpha.assign(math.log(self.given_or_loaded("entropy_factor_init", alpha)))

    def load_model(self, path: PathLike) -> None:
        super().load_model(path)
        follow(self.target_critic, self.critic, 1.0)
        self._record_noise()

    def warm_start(self) -> None:
        super().warm_start()
        if self.config.model_load_path_prefix:
            loaded = math.exp(self.extras()["log_alpha"])
            self.log_alpha.assign(math.log(self.given_or_loaded("entropy_factor_init", loaded)))

    def extras(self) -> dict[str, float]:
        return {"log_alpha": float(self.log_alpha.numpy())}

    def take_extras(self, extras: dict[str, float]) -> None:
        self.log_alpha.assign(extras.get("log_alpha", self.log_alpha))

    def exploration(self, settings: Settings) -> Exploration:
        """n ← c n + sqrt(1 − c²) N(0, 1), which tends to a spread of 1."""
        kept = self.noise_memory()
        return Exploration(math.sqrt(1 - kept**2), kept, self.acts_uniformly)

    def noise_memory(self) -> float:
        return self.config.noise_correlation

    def state_value(self, observation: Any) -> tf.Tensor:
        """The lesser Q of the deterministic action. It counts later steps' entropy as reward."""
        action = self.actions.choose_in_graph(forward(self.actor, observation))
        return tf.reduce_min(forward(self.critic, [*observation, action]), axis=1)

    def update(self, transitions: Transitions, settings: Settings) -> Figures:
        self._record_noise()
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
        next_action, next_log_prob = self.draw_action(sample.next_observation, next_noise)
        if config.center_entropy:
            next_log_prob += self._target_entropy()
        next_values = forward(self.target_critic, [*sample.next_observation, next_action])
        target = self.td_target(sample, tf.reduce_min(next_values, axis=1) - alpha * next_log_prob)
        errors, figures = self.fit_critic(sample, target)
        follow(self.target_critic, self.critic, config.tau)

        def improve_actor() -> Figures:
            return self._improve_actor(sample.observation, noise, alpha)

        is_due = tf.equal(self.critic_optimizer.iterations % config.policy_delay, 0)
        figures |= only_if(is_due, improve_actor) if config.policy_delay > 1 else improve_actor()
        return errors, figures | {"entropy_factor": alpha}

    def draw_action(self, observation: Any, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """An action in [−1, 1] that gradients flow through, and its log π `[B]`."""
        scores, heads = forward(self.actor, observation), self.actions.heads
        each = [x.reparameterized(scores[:, x.scores], noise[:, x.columns]) for x in heads]  # type: ignore[attr-defined]
        actions, log_probs = zip(*each, strict=True)
        return tf.concat(actions, axis=1), tf.add_n(log_probs)

    def _improve_actor(self, observation: Any, noise: tf.Tensor, alpha: tf.Tensor) -> Figures:
        """Descend mean(α log π − min Q), and move log α against the entropy's excess."""
        config = self.config
        with tf.GradientTape() as tape:
            action, log_prob = self.draw_action(observation, noise)
            value = tf.reduce_min(forward(self.critic, [*observation, action]), axis=1)
            reg_loss = regularization(self.actor, config.actor_regloss_factor)
            loss = tf.reduce_mean(alpha * log_prob - value) + reg_loss
            if self.clone is not None:
                # Of the means. A pull on the noise would fight α, which would grow without end.
                own, cloned = (
                    self.actions.choose_in_graph(forward(x, observation))
                    for x in (self.actor, self.clone)
                )
                loss += self.pull_to_clone(own, cloned, value)
        self.step_actor(tape, loss)
        entropy = -tf.reduce_mean(log_prob)
        if config.entropy_factor == "auto":
            self.alpha_optimizer.apply([entropy - self._target_entropy()], [self.log_alpha])
        return {
            "actor_losses/total_loss": loss,
            "actor_losses/reg_loss": reg_loss,
            "actor_entropy": entropy,
            "actor_steps": tf.constant(1.0),
        }

    def _target_entropy(self) -> float:
        aim = self.config.target_entropy
        return -self.actions.action_size if aim == "auto" else float(aim)

    def _record_noise(self) -> None:
        self.log_std_stateless.assign([0.5 * math.log(1 - self.noise_memory() ** 2)])
