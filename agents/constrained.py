"""What algorithms with a `cost_limit` share."""

import dataclasses
from typing import Any

import agents.backend  # noqa: F401

import keras
import numpy as np
import tensorflow as tf

from agents.agent import Agent
from agents.collect.transitions import Transitions
from agents.compiler.stages import stage
from agents.config.keys import COST_LIMIT
from agents.config.limits import Costs, as_array, column, over_limit
from agents.learner import Figures, Origin, Settings
from agents.models.networks import NetworkFactory
from agents.models.optimizer import adam
from agents.on_policy import OnPolicyAgent
from agents.safety.cost_ledger import CostLedger


def cost_limit_key() -> Any:
    return dataclasses.field(default=25.0, metadata={"rule": COST_LIMIT})


class ConstrainedAgent(Agent):
    """`create` also makes `cost_critic`, with an output for each cost, and `ledger`."""

    needs_cost = True

    cost_critic: keras.Model
    ledger: CostLedger

    @property
    def cost_count(self) -> int:
        return len(self.config.cost_names) or 1

    def new_ledger(self) -> CostLedger:
        limit = as_array(self.config.settings_at(0)["cost_limit"])
        return CostLedger(np.where(limit > 0, limit, 1), self.config.cost_names, self.config.gamma)

    def in_cost_units(self, transitions: Transitions) -> Transitions:
        """With the costs as the critic counts them, `[T, N, C]`."""
        cost = (transitions.cost / self.ledger.unit).astype(np.float32)
        return transitions._replace(cost=cost.reshape(*cost.shape[:2], -1))

    def saved_networks(self) -> dict[str, keras.Model]:
        return super().saved_networks() | {"cost_critic": self.cost_critic}

    def extras(self) -> dict[str, float]:
        return self.ledger.columns(cost_unit=self.ledger.unit)

    def weights_replaced(self, origin: Origin) -> None:
        unit = self.of_each_cost(origin.extras, "cost_unit", np.nan)
        self.ledger.is_settled = self.ledger.is_settled | ~np.isnan(unit)
        self.ledger.unit = np.where(np.isnan(unit), self.ledger.unit, unit)

    def of_each_cost(self, extras: dict[str, float], stem: str, absent: Any) -> np.ndarray:
        """What `ledger.columns` put into a model's extras."""
        names, shape = self.config.cost_names or ("",), self.ledger.unit.shape
        pairs = zip(names, np.broadcast_to(absent, len(names)), strict=True)
        return np.reshape([extras.get(column(stem, name), own) for name, own in pairs], shape)

    def score(self, mean_return: float, mean_cost: Costs | None) -> float | None:
        limit = self.config.settings_at(self.step)["cost_limit"]
        return None if over_limit(mean_cost, limit) else mean_return

    def closing_remarks(self) -> list[str]:
        return self.ledger.remarks()


class StochasticConstrainedAgent(ConstrainedAgent, OnPolicyAgent):
    """Adds a critic of each state's costs to an agent such as PPO or TRPO."""

    def create(self, networks: NetworkFactory) -> None:
        super().create(networks)
        self.ledger = self.new_ledger()
        # A head of zeros sees no advantage in a cost that has never come.
        self.cost_critic = networks.own_critic(self.recurrent, self.cost_count, head_gain=0)
        variables = self.cost_critic.trainable_variables
        self.cost_optimizer = adam(variables, self.config.adam_critic_epsilon)

    def learn_costs(
        self, batch: Transitions, rows: tf.Tensor, settings: Settings, monte_carlo: bool = False
    ) -> tuple[tf.Tensor, Figures]:
        """The advantages `[T * N, C]` by the critic as it is, which is then fitted on `rows`."""
        value, advantage, target = stage(
            lambda: self.estimate(self.cost_critic, batch, batch.cost, monte_carlo)
        )
        self.cost_optimizer.learning_rate.assign(settings["adam_critic_alpha"])
        losses = self.fit_values(self.cost_critic, self.cost_optimizer, batch, target, rows)
        return advantage, {
            "critic_losses/cost_loss": losses["critic_losses/value_loss"],
            "mean_cost_prediction": tf.reduce_mean(value, axis=0),
        }
