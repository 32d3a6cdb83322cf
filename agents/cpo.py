"""Constrained policy optimisation (arXiv 1705.10528): TRPO's step under a linear model of cost."""

if __name__ == "__main__":  # before TensorFlow's import, so that --help is quick
    from agents.cli.train import main

    raise SystemExit(main("cpo"))

from dataclasses import dataclass
from typing import Any

import agents.backend  # noqa: F401

import numpy as np
import tensorflow as tf

from agents.collect.transitions import Transitions
from agents.config import defaults, key, number, with_default
from agents.config.limits import as_array
from agents.constrained import StochasticConstrainedAgent, cost_limit_key
from agents.learner import Figures, Origin, Settings
from agents.maths.constrained_step import best_weights, subspace
from agents.maths.trust_region import flat_gradient, line_search
from agents.models.networks import NetworkFactory
from agents.safety.multiplier import LARGEST_ERROR
from agents.trpo import KL_TOLERANCE, TRPOAgent, TRPOConfig

LARGEST_MARGIN = 0.8  # of the limit


@dataclass(frozen=True, kw_only=True)
class CPOConfig(TRPOConfig):
    by_task = defaults.CPO

    cg_iters: int = with_default(TRPOConfig, "cg_iters", 10)
    critic_epochs: int = with_default(TRPOConfig, "critic_epochs", 5)
    cost_limit: Any = cost_limit_key()
    margin_alpha: float = key(
        0.05, number(0, 1), "The rate at which a margin grows while J is over the limit."
    )


class CPOAgent(StochasticConstrainedAgent, TRPOAgent):
    algorithm = "cpo"
    Config = CPOConfig
    config: CPOConfig

    def create(self, networks: NetworkFactory) -> None:
        super().create(networks)
        self.margin = np.zeros(self.ledger.unit.shape)  # as a share of the limit

    def extras(self) -> dict[str, float]:
        return super().extras() | self.ledger.columns(margin=self.margin)

    def weights_replaced(self, origin: Origin) -> None:
        super().weights_replaced(origin)
        self.margin = self.of_each_cost(origin.extras, "margin", self.margin)

    def update(self, transitions: Transitions, settings: Settings) -> Figures:
        ledger, limit = self.ledger, as_array(settings["cost_limit"])
        cost, figures = ledger.enter(self.episodes, transitions.cost, limit)
        # Until an episode has ended, nothing says that cost may rise.
        budget, length = np.zeros_like(limit), 1.0
        if cost:
            # Steps tend to cost more than the model says, so J would settle over the limit.
            excess = np.minimum((cost.mean - limit) / ledger.scale(limit), LARGEST_ERROR)
            margin = self.margin + self.config.margin_alpha * excess
            self.margin, length = np.asarray(np.clip(margin, 0, LARGEST_MARGIN)), cost.length
            # J − d is of an episode, and the surrogate of one step.
            budget = ((1 - self.margin) * limit - cost.mean) / length
        settings = settings | {"budget": np.float32(budget / ledger.unit).ravel()}
        step = super().update(self.in_cost_units(transitions), settings)
        figures |= ledger.columns(
            margin=self.margin * limit,
            cost_weight=step.pop("cost_weight") / (ledger.unit if step["reward_weight"] else 1),
            predicted_cost_change=step.pop("cost_change") * ledger.unit * length,
            mean_cost_prediction=step.pop("mean_cost_prediction") * ledger.unit,
        )
        return step | figures

    def _improve(self, batch: Transitions, rows: tf.Tensor, settings: Settings) -> Figures:
        advantage, figures = self.learn_costs(self.remembered(batch), rows, settings)
        # Centred only. Divided by their spread, they would no longer compare with the budget.
        advantage -= tf.reduce_mean(advantage, axis=0)
        return super()._improve(batch, rows, settings | {"cost_advantage": advantage}) | figures

    def _step_policy(self, batch: Transitions, advantage: tf.Tensor, settings: Settings) -> Figures:
        """Maximise gᵀx where each bᵀx ≤ its budget and ½ xᵀF x ≤ max_kl, or else recover."""
        config, max_kl, budget = self.config, settings["max_kl"], settings["budget"]
        advantages = tf.concat([advantage[:, None], settings["cost_advantage"]], axis=1)
        variables, measure, product = self._surrogates(batch, advantages, settings)
        with tf.GradientTape(persistent=True) as tape:
            before = measure()
        surrogates = [before["objective"], *before["costs"]]
        gradients = tf.stack([flat_gradient(tape, each, variables) for each in surrogates])
        space = subspace(gradients, product, max_kl, config.cg_iters)
        weights = best_weights(space, budget)
        step = space.step(weights)

        def change(now: Figures) -> tf.Tensor:
            return tf.stack([now["objective"], *now["costs"]]) - tf.stack(surrogates)

        def accepts(_: tf.Tensor) -> tf.Tensor:
            now = measure()
            gain, rises = change(now)[0], change(now)[1:]
            # A policy that is over a limit may have to give up reward.
            pays = tf.math.is_finite(gain) & ((gain > 0) | tf.reduce_any(budget < 0))
            is_safe = tf.reduce_all(rises <= tf.maximum(budget, 0.0))
            return pays & is_safe & (now["kl"] <= KL_TOLERANCE * max_kl)

        fraction = line_search(variables, step, accepts, 1 + config.backtrack_steps)
        after = measure()
        return {name: after[name] for name in ("surrogate_gain", "entropy", "kl")} | {
            "expected_improvement": fraction * tf.reduce_sum(gradients[0] * step),
            "actual_improvement": change(after)[0],
            "step_fraction": fraction,
            "step_norm": fraction * tf.norm(step),
            "reward_weight": weights[0],
            "cost_weight": weights[1:],
            "cost_change": change(after)[1:],
        }
