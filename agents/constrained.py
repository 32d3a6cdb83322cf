"""What algorithms with a `cost_limit` share."""

import agents.backend  # noqa: F401

import keras

from agents.agent import Agent
from agents.safety.cost_ledger import CostLedger


class ConstrainedAgent(Agent):
    """`create` also makes `cost_critic` and `ledger`."""

    needs_cost = True

    cost_critic: keras.Model
    ledger: CostLedger

    def saved_networks(self) -> dict[str, keras.Model]:
        return super().saved_networks() | {"cost_critic": self.cost_critic}

    def score(self, mean_return: float, mean_cost: float | None) -> float | None:
        limit = self.config.settings_at(self.step)["cost_limit"]
        return mean_return if mean_cost is not None and mean_cost <= limit else None

    def closing_remarks(self) -> list[str]:
        return self.ledger.remarks()
