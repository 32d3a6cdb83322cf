"""PPO with a Lagrange multiplier on episode cost (Ray, Achiam and Amodei, 2019)."""

if __name__ == "__main__":  # before TensorFlow's import, so that --help is quick
    from agents.cli.train import main

    raise SystemExit(main("ppo_lagrangian"))

from dataclasses import dataclass
from typing import Any

import agents.backend  # noqa: F401

import keras
import tensorflow as tf

from agents.agent import Figures, Settings
from agents.compiler.loops import only_if, repeat
from agents.config import Scheduled, key, number
from agents.constrained import ConstrainedAgent
from agents.experience.transitions import Transitions
from agents.maths.losses import value_loss
from agents.maths.minibatches import gather, merge_time
from agents.models.networks import NetworkFactory, forward, regularization
from agents.models.optimizer import adam, descend
from agents.ppo import PPOAgent, PPOConfig
from agents.safety.cost_ledger import CostLedger


@dataclass(frozen=True, kw_only=True)
class PPOLagrangianConfig(PPOConfig):
    cost_limit: Scheduled = key(25.0, number(0), "The limit on mean episode cost.", scheduled=True)
    multiplier_init: float | None = key(
        0.001,
        number(0),
        "The first multiplier μ. None keeps a loaded model's.",
        optional=True,
        fixed=True,
    )
    multiplier_alpha: Scheduled = key(
        0.035, number(0), "The multiplier's learning rate.", scheduled=True
    )


class PPOLagrangianAgent(ConstrainedAgent, PPOAgent):
    algorithm = "ppo_lagrangian"
    Config = PPOLagrangianConfig
    config: PPOLagrangianConfig

    def create(self, networks: NetworkFactory) -> None:
        super().create(networks)
        config = self.config
        self.cost_critic = networks.own_critic()
        self.cost_optimizer = adam(self.cost_critic.trainable_variables, config.adam_critic_epsilon)
        first = keras.initializers.Constant(config.multiplier_init or 0.0)
        self.multiplier = self.add_weight((), first, name="multiplier")
        self.multiplier_optimizer = adam([self.multiplier], 1e-8)
        self.ledger = CostLedger()

    def warm_start(self) -> None:
        super().warm_start()
        if self.config.model_load_path_prefix:
            self.multiplier.assign(
                self.given_or_loaded("multiplier_init", self.extras()["multiplier"])
            )

    def extras(self) -> dict[str, float]:
        return {"multiplier": float(self.multiplier.numpy())}

    def take_extras(self, extras: dict[str, float]) -> None:
        self.multiplier.assign(extras.get("multiplier", self.multiplier.numpy()))

    def update(self, transitions: Transitions, settings: Settings) -> Figures:
        limit = settings["cost_limit"]
        cost, figures = self.ledger.enter(self.rollouts.episodes, transitions.cost, limit)
        excess = {"excess": cost.mean - limit if cost else 0.0, "is_measured": cost is not None}
        transitions = transitions._replace(cost=transitions.cost.astype("float32"))
        return super().update(transitions, settings | excess) | figures

    def _improve(self, batch: Transitions, rows: tf.Tensor, settings: Settings) -> Figures:
        """The multiplier, then PPO's update on the mixed advantage, then the cost critic."""
        only_if(settings["is_measured"], lambda: self._move_multiplier(settings))
        monte_carlo = self.config.value_target == "monte_carlo"
        value, advantage, target = self.estimate(self.cost_critic, batch, batch.cost, monte_carlo)
        figures = super()._improve(batch, rows, settings | {"cost_advantage": advantage})

        self.cost_optimizer.learning_rate.assign(settings["adam_critic_alpha"])
        samples = (merge_time(batch.observation), target)
        rows = tf.reshape(rows, (-1, rows.shape[-1]))
        figures |= repeat(rows.shape[0], lambda i: self._fit_cost(*gather(samples, rows[i])))
        return figures | {
            "multiplier": tf.convert_to_tensor(self.multiplier),
            "mean_cost_prediction": tf.reduce_mean(value),
        }

    def _move_multiplier(self, settings: Settings) -> tuple[()]:
        """Adam raises μ by J − d, and μ stays at or above zero."""
        self.multiplier_optimizer.learning_rate.assign(settings["multiplier_alpha"])
        descend(self.multiplier_optimizer, [-settings["excess"]], [self.multiplier], None)
        self.multiplier.assign(tf.maximum(self.multiplier, 0.0))
        return ()

    def _estimate(self, batch: Transitions, settings: Settings) -> tuple[tf.Tensor, ...]:
        """PPO's estimates, with the advantage (A − μ A_c) / (1 + μ)."""
        value, advantage, target = super()._estimate(batch, settings)
        multiplier = tf.convert_to_tensor(self.multiplier)
        mixed = (advantage - multiplier * settings["cost_advantage"]) / (1 + multiplier)
        return value, mixed, target

    def _fit_cost(self, samples: tuple[Any, tf.Tensor], weight: tf.Tensor) -> Figures:
        # No value clipping: `vest_clip` is in units of normalised reward, and cost is raw.
        config, critic, (observation, target) = self.config, self.cost_critic, samples
        with tf.GradientTape() as tape:
            fit_loss = value_loss(forward(critic, observation)[:, 0], target, weight=weight)
            loss = fit_loss + regularization(critic, config.critic_regloss_factor)
        variables = critic.trainable_variables
        gradients = tape.gradient(loss, variables)
        descend(self.cost_optimizer, gradients, variables, config.clip_critic_gradient_norm)
        return {"critic_losses/cost_loss": fit_loss}
