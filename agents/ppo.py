"""Proximal policy optimisation (arXiv 1707.06347)."""

if __name__ == "__main__":  # before TensorFlow's import, so that --help is quick
    from agents.cli.train import main

    raise SystemExit(main("ppo"))

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import agents.backend  # noqa: F401

import numpy as np
import tensorflow as tf

from agents.collect.transitions import Transitions
from agents.compiler.loops import only_if, repeat
from agents.compiler.sharing import runtime_constant
from agents.compiler.stages import stage
from agents.config import Scheduled, choice, defaults, flag, key, number, whole
from agents.config.keys import MOST
from agents.learner import Figures, Settings
from agents.maths.losses import clipped_policy_loss, means, standardize, value_loss
from agents.maths.minibatches import gather, merge_time, minibatch_rows, piece_rows, rows_of
from agents.models.networks import NetworkFactory, forward, regularization
from agents.models.optimizer import adam, descend
from agents.on_policy import OnPolicyAgent, StochasticConfig, estimate_figures

Losses = dict[str, Callable[..., Figures]]  # by role, 'actor' or 'critic'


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
        if config.memory:
            self.recurrent = networks.recurrent(config.memory, config.memory_size)
            self.encoder = self.recurrent.encoder
            self.actor, self.critic = networks.remembering(self.recurrent, self.actions.score_size)
        else:
            self.encoder = networks.encoder("actor", "critic")
            self.actor = networks.network("actor", self.actions.score_size, self.encoder)
            self.critic = networks.network("critic", 1, self.encoder)
        self.log_std_stateless = self.add_log_std(config.log_std_init, config.shared_log_std)
        self.actor_optimizer = adam(self.policy_variables(), config.adam_actor_epsilon)
        self.critic_optimizer = adam(
            self._head(self.critic).trainable_variables, config.adam_critic_epsilon
        )
        self.improve = self.program(
            lambda batch, *rest: self._improve(self.remembered(batch), *rest), self._learn_apart
        )

    @property
    def _learn_apart(self) -> bool:
        """Whether neither network's steps depend on the other's, so that each can take a core."""
        config = self.config
        shares_layers = self.encoder is not None or self.recurrent
        return not (shares_layers or config.target_kl or config.recompute_advantages)

    def plan(self, rng: np.random.Generator) -> np.ndarray:
        """Row numbers `[epochs, minibatches, batchsize]`."""
        config, length = self.config, self.config.piece_length
        rows = minibatch_rows(
            rng,
            -(-config.steps_per_env // length) * config.num_envs,
            max(config.batchsize // length, 1),
            config.epochs,
            config.permutate,
            config.shuffle,
        )
        if config.memory:
            return piece_rows(rows, config.steps_per_env, config.num_envs, length)
        return rows

    def logged_settings(self, settings: Settings) -> Figures:
        return {f"optimizer/{x}_lr": settings[f"adam_{x}_alpha"] for x in ("actor", "critic")}

    def _improve(self, batch: Transitions, rows: tf.Tensor, settings: Settings) -> Figures:
        """The whole update."""
        samples, figures = stage(lambda: self._samples(batch, settings))
        losses = {"actor": self._actor_loss, "critic": self._critic_loss}
        found: Figures = {}
        for own in [{x: losses[x]} for x in losses] if self._learn_apart else [losses]:
            found |= stage(partial(self._epochs, own, batch, samples, rows, settings))
        return found | figures

    def _samples(self, batch: Transitions, settings: Settings) -> tuple[Samples, Figures]:
        observation, action, mask = merge_time((batch.observation, batch.action, batch.mask))
        log_prob = self.distribution(self.scores(observation), mask=mask).log_prob(action)
        value, advantage, target = self._estimate(batch, settings)
        goes_on = merge_time(~batch.ended) if self.recurrent else ()
        samples = Samples(observation, action, log_prob, value, advantage, target, mask, goes_on)
        return samples, estimate_figures(value, advantage, target)

    def _epochs(
        self, losses: Losses, batch: Transitions, first: Samples, rows: Any, settings: Settings
    ) -> Figures:
        config = self.config
        for role in losses:
            getattr(self, f"{role}_optimizer").learning_rate.assign(settings[f"adam_{role}_alpha"])
        stop_at = "stopped_early" if config.target_kl else None

        def epoch(number: tf.Tensor) -> Figures:
            samples = first
            if config.recompute_advantages:
                _, fresh_advantage, fresh_target = self._estimate(self._relived(batch), settings)
                samples = samples._replace(advantage=fresh_advantage, target=fresh_target)
            if config.normalize_advantages == "rollout":
                standardized = standardize(samples.advantage, config.num_stab_advnorm)
                samples = samples._replace(advantage=standardized)
            # What does not depend on the weights is done for all minibatches at once.
            own = tf.gather(rows, number)
            advantages, weights = gather(samples.advantage, own)
            if config.normalize_advantages is True and "actor" in losses:
                advantages = standardize(advantages, config.num_stab_advnorm, weights)

            def step(index: tf.Tensor) -> Figures:
                chosen, advantage, weight = (
                    tf.gather(x, index) for x in (own, advantages, weights)
                )
                minibatch = rows_of(samples, chosen)._replace(advantage=advantage)
                return self._descend(losses, minibatch, weight, settings)

            return repeat(rows.shape[1], step, stop_at)

        figures = repeat(config.epochs, epoch, stop_at)
        return figures | ({stop_at: tf.sign(figures[stop_at])} if stop_at else {})

    def _descend(
        self, losses: Losses, samples: Samples, weight: tf.Tensor, settings: Settings
    ) -> Figures:
        """One gradient step on a minibatch."""
        config, figures = self.config, Figures()
        with tf.GradientTape() as tape:
            features = self._features(samples)
            for loss in losses.values():
                figures |= loss(features, samples, weight, settings)
            total = sum(figures[f"{role}_losses/total_loss"] for role in losses)

        # A shared encoder learns from both losses, and only the actor's optimiser steps it.
        of_critic = self._head(self.critic).trainable_variables
        steps = {
            "actor": (
                self.actor_optimizer,
                self.policy_variables(),
                config.clip_policy_gradient_norm,
            ),
            "critic": (self.critic_optimizer, of_critic, config.clip_critic_gradient_norm),
        }
        gradients = tape.gradient(total, {role: steps[role][1] for role in losses})

        def step() -> tuple[()]:
            for role in losses:
                optimizer, variables, max_norm = steps[role]
                descend(optimizer, gradients[role], variables, max_norm)
            return ()

        if config.target_kl:
            only_if(figures["stopped_early"] == 0, step)
        else:
            step()
        return figures

    def _actor_loss(
        self, features: Any, samples: Samples, weight: tf.Tensor, settings: Settings
    ) -> Figures:
        config, clip = self.config, settings["ppo_clip"]
        if self._head(self.actor) is self.actor:
            scores = forward(self.actor, features)
        else:
            scores = self.head_scores(features[0], samples.observation)
        policy = self.distribution(scores, mask=samples.mask)
        log_ratio = policy.log_prob(samples.action) - samples.old_log_prob
        if self.recurrent:  # a row that pads has a stranger's memory, and could overflow
            log_ratio = tf.where(weight > 0, log_ratio, 0.0)
        ratio = tf.exp(log_ratio)
        ppo_loss = clipped_policy_loss(ratio, samples.advantage, clip, weight)
        is_clipped = tf.cast(tf.abs(ratio - 1) > clip, tf.float32)
        watched = map(tf.stop_gradient, (ratio - 1 - log_ratio, is_clipped))
        entropy, kl, clip_fraction = means([policy.entropy(), *watched], weight)
        entropy /= self.actions.action_size
        entropy_loss = -settings["entropy_factor"] * entropy
        reg_loss = regularization(self.actor, config.actor_regloss_factor)
        return {
            "actor_losses/total_loss": ppo_loss + entropy_loss + reg_loss,
            "actor_losses/ppo_loss": ppo_loss,
            "actor_losses/entropy_loss": entropy_loss,
            "actor_losses/reg_loss": reg_loss,
            "kl": kl,
            "clip_fraction": clip_fraction,
            "entropy": entropy,
            "stopped_early": tf.cast(kl > 1.5 * (config.target_kl or np.inf), tf.float32),
        }

    def _critic_loss(
        self, features: Any, samples: Samples, weight: tf.Tensor, settings: Settings
    ) -> Figures:
        config, head, clip = self.config, self._head(self.critic), settings.get("vest_clip")
        value = forward(head, samples.observation if head is self.critic else features)[:, 0]
        fit_loss = value_loss(value, samples.target, samples.old_value, clip, weight)
        reg_loss = regularization(head, config.critic_regloss_factor)
        total = runtime_constant(config.value_loss_factor) * fit_loss + reg_loss
        return {
            "critic_losses/total_loss": total,
            "critic_losses/value_loss": fit_loss,
            "critic_losses/reg_loss": reg_loss,
        }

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

    def _head(self, network: Any) -> Any:
        """The part of the actor or the critic that comes after the shared encoder and memory."""
        is_whole = self.encoder is None and not self.recurrent
        stands_apart = network is self.critic and self.config.critic_only
        return network if is_whole or stands_apart else self.head_of(network)
