"""Proximal policy optimisation (arXiv 1707.06347)."""

if __name__ == "__main__":  # before TensorFlow's import, so that --help is quick
    from agents.cli.train import main

    raise SystemExit(main("ppo"))

from dataclasses import dataclass
from typing import Any, NamedTuple

import agents.backend  # noqa: F401

import tensorflow as tf

from agents.collect.transitions import Transitions
from agents.compiler.loops import only_if, repeat
from agents.compiler.sharing import runtime_constant
from agents.config import Scheduled, choice, defaults, flag, key, number, whole
from agents.config.keys import MOST
from agents.learner import Figures, Settings
from agents.maths.losses import clipped_policy_loss, mean, standardize, value_loss
from agents.maths.minibatches import gather, merge_time, minibatch_rows, piece_rows
from agents.models.networks import NetworkFactory, forward, regularization
from agents.models.optimizer import adam, descend
from agents.models.recurrent import Recurrent
from agents.on_policy import OnPolicyAgent, StochasticConfig, estimate_figures


@dataclass(frozen=True, kw_only=True)
class PPOConfig(StochasticConfig):
    by_task = defaults.PPO

    epochs: int = key(10, whole(1, MOST), "Passes over each rollout.")
    ppo_clip: Scheduled = key(0.2, number(0), "The ε that clips the ratio.", scheduled=True)
    vest_clip: Scheduled | None = key(
        None, number(0), "The c that clips the change in value.", scheduled=True
    )
    entropy_factor: Scheduled = key(
        0.01, number(0), "The bonus for entropy, per action dimension.", scheduled=True
    )
    value_loss_factor: float = key(1.0, number(0), "Times the value loss.")
    normalize_advantages: bool | str = key(
        True, choice(True, False, "rollout"), "In each minibatch, not at all, or over the rollout."
    )
    permutate: bool = key(True, flag, "A new order of transitions in each epoch.")
    shuffle: bool = key(False, flag, "An independent draw for each minibatch.")
    value_target: str = key("lambda", choice("lambda", "monte_carlo"), "What the critic fits.")
    target_kl: float | None = key(
        None,
        number(0, above=True),
        "End the update before a minibatch whose KL is over 1.5 times this.",
    )
    recompute_advantages: bool = key(False, flag, "Estimate advantages afresh in each epoch.")


class Samples(NamedTuple):
    """Rows `[B]` of a rollout, with what the policy that collected them thought."""

    observation: Any
    action: Any
    old_log_prob: Any
    old_value: Any
    advantage: Any
    target: Any
    mask: Any = ()
    goes_on: Any = ()  # whether the next step is of the same episode


class PPOAgent(OnPolicyAgent):
    algorithm = "ppo"
    Config = PPOConfig
    config: PPOConfig

    def create(self, networks: NetworkFactory) -> None:
        config = self.config
        self.encoder = networks.encoder() if config.memory else networks.encoder("actor", "critic")
        if config.memory:
            self.recurrent = Recurrent.of(config.memory, config.memory_size, self.encoder)
            self.actor, self.critic = networks.remembering(self.recurrent, self.actions.score_size)
        else:
            self.actor = networks.network("actor", self.actions.score_size, self.encoder)
            self.critic = networks.network("critic", 1, self.encoder)
        self.log_std_stateless = self.add_log_std(config.log_std_init, config.shared_log_std)
        self.actor_optimizer = adam(self.policy_variables(), config.adam_actor_epsilon)
        self.critic_optimizer = adam(
            self._head(self.critic).trainable_variables, config.adam_critic_epsilon
        )
        self.improve = self.program(
            lambda batch, *rest: self._improve(self.remembered(batch), *rest)
        )

    def update(self, transitions: Transitions, settings: Settings) -> Figures:
        config, length = self.config, self.config.piece_length
        rows = minibatch_rows(
            self.update_rng(),
            -(-config.steps_per_env // length) * config.num_envs,
            max(config.batchsize // length, 1),
            config.epochs,
            config.permutate,
            config.shuffle,
        )
        if config.memory:
            rows = piece_rows(rows, config.steps_per_env, config.num_envs, length)
        return self.improve(self.normalized(transitions), rows, settings) | {
            "optimizer/actor_lr": settings["adam_actor_alpha"],
            "optimizer/critic_lr": settings["adam_critic_alpha"],
        }

    def _improve(self, batch: Transitions, rows: tf.Tensor, settings: Settings) -> Figures:
        """The whole update. `rows` is `[epochs, minibatches, batchsize]`."""
        config = self.config
        self.actor_optimizer.learning_rate.assign(settings["adam_actor_alpha"])
        self.critic_optimizer.learning_rate.assign(settings["adam_critic_alpha"])
        observation, action, mask = merge_time((batch.observation, batch.action, batch.mask))
        log_prob = self.distribution(self.scores(observation), mask=mask).log_prob(action)
        value, advantage, target = self._estimate(batch, settings)
        goes_on = merge_time(~batch.ended) if self.recurrent else ()
        first = Samples(observation, action, log_prob, value, advantage, target, mask, goes_on)

        def epoch(number: tf.Tensor) -> Figures:
            samples = first
            if config.recompute_advantages:
                _, fresh_advantage, fresh_target = self._estimate(self._relived(batch), settings)
                samples = samples._replace(advantage=fresh_advantage, target=fresh_target)
            if config.normalize_advantages == "rollout":
                standardized = standardize(samples.advantage, config.num_stab_advnorm)
                samples = samples._replace(advantage=standardized)
            return repeat(
                rows.shape[1],
                lambda index: self._descend(*gather(samples, rows[number, index]), settings),
                stop_at="stopped_early",
            )

        figures = repeat(config.epochs, epoch, stop_at="stopped_early")
        figures["stopped_early"] = tf.sign(figures["stopped_early"])
        return figures | estimate_figures(value, advantage, target)

    def _relived(self, batch: Transitions) -> Transitions:
        """With the memories that the present weights would have had."""
        if not self.recurrent:
            return batch
        (*parts, memory), goes_on = merge_time((batch.observation, ~batch.ended))
        after = self.recurrent.unroll(parts, memory, goes_on, batch.reward.shape[0])[1]
        after = tf.reshape(after, batch.memory.shape)
        later = tf.where(batch.ended[:-1, :, None], batch.memory[1:], after[:-1])
        before = tf.concat([batch.memory[:1], later], 0)
        return batch._replace(
            observation=(*batch.observation[:-1], before),
            next_observation=(*batch.next_observation[:-1], after),
        )

    def _features(self, samples: Samples) -> Any:
        """What the heads read."""
        if self.recurrent:
            (*parts, memory), length = samples.observation, self.config.piece_length
            return self.recurrent.unroll(parts, memory, samples.goes_on, length)[:1]
        if self.encoder is None:
            return samples.observation
        return [forward(self.encoder, samples.observation)]

    def _estimate(self, batch: Transitions, settings: Settings) -> tuple[tf.Tensor, ...]:
        monte_carlo = self.config.value_target == "monte_carlo"
        return self.estimate(self.critic, batch, batch.reward, monte_carlo)

    def _descend(self, samples: Samples, weight: tf.Tensor, settings: Settings) -> Figures:
        """One gradient step of the actor and the critic on a minibatch."""
        config, advantage = self.config, samples.advantage
        if config.normalize_advantages is True:
            advantage = standardize(advantage, config.num_stab_advnorm, weight)
        critic_head = self._head(self.critic)

        with tf.GradientTape() as tape:
            features = self._features(samples)
            policy = self.distribution(forward(self._head(self.actor), features), mask=samples.mask)
            log_ratio = policy.log_prob(samples.action) - samples.old_log_prob
            if self.recurrent:  # a row that pads has a stranger's memory, and could overflow
                log_ratio = tf.where(weight > 0, log_ratio, 0.0)
            ratio = tf.exp(log_ratio)
            ppo_loss = clipped_policy_loss(ratio, advantage, settings["ppo_clip"], weight)
            entropy = mean(policy.entropy(), weight) / self.actions.action_size
            entropy_loss = -settings["entropy_factor"] * entropy
            actor_reg_loss = regularization(self.actor, config.actor_regloss_factor)
            actor_loss = ppo_loss + entropy_loss + actor_reg_loss

            value = forward(critic_head, features)[:, 0]
            clip = settings.get("vest_clip")
            fit_loss = value_loss(value, samples.target, samples.old_value, clip, weight)
            critic_reg_loss = regularization(critic_head, config.critic_regloss_factor)
            critic_loss = runtime_constant(config.value_loss_factor) * fit_loss + critic_reg_loss
            loss = actor_loss + critic_loss

        # A shared encoder learns from both losses, and only the actor's optimiser steps it.
        of_actor, of_critic = self.policy_variables(), critic_head.trainable_variables
        for_actor, for_critic = tape.gradient(loss, (of_actor, of_critic))

        def step() -> tuple[()]:
            descend(self.actor_optimizer, for_actor, of_actor, config.clip_policy_gradient_norm)
            descend(self.critic_optimizer, for_critic, of_critic, config.clip_critic_gradient_norm)
            return ()

        kl = mean(ratio - 1 - log_ratio, weight)
        is_too_far = kl > 1.5 * (config.target_kl or float("inf"))
        if config.target_kl:
            only_if(~is_too_far, step)
        else:
            step()
        is_clipped = tf.abs(ratio - 1) > settings["ppo_clip"]
        return {
            "actor_losses/total_loss": actor_loss,
            "actor_losses/ppo_loss": ppo_loss,
            "actor_losses/entropy_loss": entropy_loss,
            "actor_losses/reg_loss": actor_reg_loss,
            "critic_losses/total_loss": critic_loss,
            "critic_losses/value_loss": fit_loss,
            "critic_losses/reg_loss": critic_reg_loss,
            "kl": kl,
            "clip_fraction": mean(tf.cast(is_clipped, tf.float32), weight),
            "entropy": entropy,
            "stopped_early": tf.cast(is_too_far, tf.float32),
        }

    def _head(self, network: Any) -> Any:
        """The part of the actor or the critic that comes after the shared encoder and memory."""
        return network if self.encoder is None and not self.recurrent else self.head_of(network)
