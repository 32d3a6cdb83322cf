"""PPO with a Lagrange multiplier on each episode cost (Ray, Achiam and Amodei, 2019)."""

if __name__ == "__main__":  # before TensorFlow's import, so that --help is quick
    from agents.cli.train import main

    raise SystemExit(main("ppo_lagrangian"))

from dataclasses import dataclass
from typing import Any

import agents.backend  # noqa: F401

import keras
import numpy as np
import tensorflow as tf

from agents.collect.transitions import Transitions
from agents.compiler.loops import only_if
from agents.compiler.stages import stage
from agents.config import Scheduled, Scope, defaults, flag, key, number, with_default
from agents.config.limits import as_array
from agents.constrained import StochasticConstrainedAgent, cost_limit_key
from agents.learner import Figures, Origin, Settings
from agents.models.first_layer import merge_absorbed
from agents.models.networks import NetworkFactory
from agents.models.optimizer import adam, descend
from agents.ppo import PPOAgent, PPOConfig
from agents.safety.multiplier import GAINS, PID, pid_gains


@dataclass(frozen=True, kw_only=True)
class PPOLagrangianConfig(PPOConfig):
    by_task = defaults.PPO_LAGRANGIAN

    entropy_factor: Scheduled = with_default(PPOConfig, "entropy_factor", 0.0)
    cost_limit: Any = cost_limit_key()
    multiplier_init: float | None = key(
        0.001,
        number(0),
        "The first multiplier μ. None keeps a loaded model's.",
        optional=True,
        scope=Scope.START,
    )
    multiplier_alpha: Scheduled = key(
        0.035, number(0), "The multiplier's learning rate, without PID.", scheduled=True
    )
    multiplier_pid: Any = key(
        None, pid_gains, f"Set μ by PID control, and not by Adam. True is {GAINS}."
    )
    absorb_statistics: bool = key(
        True, flag, "Let the actor's first layer undo each change of the observations' statistics."
    )


class PPOLagrangianAgent(StochasticConstrainedAgent, PPOAgent):
    algorithm = "ppo_lagrangian"
    Config = PPOLagrangianConfig
    config: PPOLagrangianConfig

    def create(self, networks: NetworkFactory) -> None:
        super().create(networks)
        first = keras.initializers.Constant(self.config.multiplier_init or 0.0)
        self.multiplier = self.add_weight(self.ledger.unit.shape, first, name="multiplier")
        self.multiplier_optimizer, self.pid = adam([self.multiplier], 1e-8), PID()

    def initial_values(self) -> dict[str, Any]:
        def assign(value: float) -> None:
            self.multiplier.assign(np.full(self.multiplier.shape, value))

        return super().initial_values() | {"multiplier_init": assign}

    def extras(self) -> dict[str, float]:
        return super().extras() | self.ledger.columns(multiplier=self.multiplier.numpy())

    def weights_replaced(self, origin: Origin) -> None:
        super().weights_replaced(origin)
        saved = self.of_each_cost(origin.extras, "multiplier", self.multiplier.numpy())
        self.multiplier.assign(saved)
        self.pid.restore({})

    def update(self, transitions: Transitions, settings: Settings) -> Figures:
        ledger, gains = self.ledger, self.config.multiplier_pid
        limit = as_array(settings["cost_limit"])
        cost, figures = ledger.enter(self.episodes, transitions.cost, limit)
        if cost and gains:
            terms = (self.multiplier.numpy(), cost.mean, limit, ledger.scale(limit))
            self.multiplier.assign(self.pid.step(*terms, GAINS if gains is True else gains))
        excess = np.float32(((cost.mean if cost else limit) - limit) / ledger.unit)
        settings = settings | {"excess": excess, "adam_moves": bool(cost and not gains)}
        step = super().update(self.in_cost_units(transitions), settings)
        prediction = step.pop("mean_cost_prediction") * ledger.unit
        figures |= ledger.columns(
            multiplier=step.pop("multiplier"), mean_cost_prediction=prediction
        )
        return step | figures

    def merge_observations(self, transitions: Transitions) -> None:
        """Their drift would move a policy over a threshold, and no price holds that back."""
        absorbs = self.config.absorb_statistics and not self.recurrent
        recipe = self.host_actor.recipe if absorbs else None
        if not merge_absorbed(self.normalizer, transitions.observation_rows, self.actor, recipe):
            super().merge_observations(transitions)

    def _improve(self, batch: Transitions, rows: tf.Tensor, settings: Settings) -> Figures:
        """The multipliers, then the cost critic, then PPO's update on the mixed advantage."""
        stage(lambda: only_if(settings["adam_moves"], lambda: self._move_multiplier(settings)))
        monte_carlo = self.config.value_target == "monte_carlo"
        advantage, figures = self.learn_costs(batch, rows, settings, monte_carlo)
        figures["multiplier"] = tf.convert_to_tensor(self.multiplier)
        return super()._improve(batch, rows, settings | {"cost_advantage": advantage}) | figures

    def _move_multiplier(self, settings: Settings) -> tuple[()]:
        """Adam raises μ by J − d, and μ stays at or above zero."""
        self.multiplier_optimizer.learning_rate.assign(settings["multiplier_alpha"])
        descend(self.multiplier_optimizer, [-settings["excess"]], [self.multiplier], None)
        self.multiplier.assign(tf.maximum(self.multiplier, 0.0))
        return ()

    def _estimate(self, batch: Transitions, settings: Settings) -> tuple[tf.Tensor, ...]:
        """PPO's, with the advantage (A − Σ μ A_c) / (1 + Σ μ). Neither A has a unit."""
        value, advantage, target = super()._estimate(batch, settings)
        multiplier = tf.reshape(self.multiplier, [-1])
        mixed = advantage - tf.linalg.matvec(settings["cost_advantage"], multiplier)
        return value, mixed / (1 + tf.reduce_sum(multiplier)), target
