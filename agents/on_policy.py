"""What algorithms with a stochastic actor and a critic of states share."""

from dataclasses import dataclass
from typing import Any

import agents.backend  # noqa: F401

import keras
import numpy as np
import tensorflow as tf

from agents.acting.description import Exploration
from agents.acting.distribution import ActionDistribution
from agents.agent import Agent
from agents.collect.transitions import Transitions
from agents.compiler.loops import repeat
from agents.compiler.sharing import runtime_constant
from agents.compiler.stages import stage
from agents.config import OnPolicyConfig, Scope, choice, flag, key, number, whole
from agents.config.environment import mask_source
from agents.config.keys import MOST
from agents.config.sets import choose_from_key
from agents.imitation.losses import likelihood_loss
from agents.learner import Figures, Settings
from agents.maths.losses import value_loss
from agents.maths.minibatches import merge_time, rows_of, weights_of
from agents.maths.returns import advantages, explained_variance
from agents.models.networks import forward, regularization
from agents.models.optimizer import minimize


@dataclass(frozen=True, kw_only=True)
class StochasticConfig(OnPolicyConfig):
    log_std_init: float | None = key(
        0.0,
        number(-20, 20),
        "The first log-std of continuous actions. None keeps a loaded model's.",
        optional=True,
        scope=Scope.START,
    )
    shared_log_std: bool = key(
        False, flag, "One log-std for all action dimensions.", scope=Scope.MODEL
    )
    exploration_repeat: int = key(1, whole(1, 1000), "How many steps a draw of noise lasts.")
    choose_from: str | None = choose_from_key()
    action_mask: Any = key(
        False, mask_source, "Never choose what the environment's mask forbids.", scope=Scope.TASK
    )
    memory: str | None = key(None, choice("lstm", "gru"), "A recurrent layer.", scope=Scope.MODEL)
    memory_size: int = key(64, whole(1, 10_000), "Its units.", scope=Scope.MODEL)
    sequence_length: int = key(32, whole(1, MOST), "The steps that a gradient goes back.")

    @property
    def piece_length(self) -> int:
        """Minibatches are made of pieces of this many steps in a row."""
        return min(self.sequence_length, self.steps_per_env) if self.memory else 1

    def memory_needs(self, row_bytes: int) -> dict[str, int]:
        width = self.memory_size * {None: 0, "gru": 1, "lstm": 2}[self.memory]
        needs = super().memory_needs(row_bytes + 16 * width)
        return needs | {"memory_size": 50 * width * self.memory_size}


class OnPolicyAgent(Agent):
    config: OnPolicyConfig
    imitation_loss = likelihood_loss

    def add_log_std(self, initial: float | None, shared: bool) -> keras.Variable:
        """The log-std of continuous actions, which does not depend on the state."""
        count = self.actions.log_std_size
        shape = (min(count, 1) if shared else count,)
        return self.add_weight(shape, keras.initializers.Constant(initial or 0.0), name="log_std")

    def initial_values(self) -> dict[str, Any]:
        def assign(value: float) -> None:
            self.log_std_stateless.assign(np.full(self.log_std_stateless.shape, value))

        return {"log_std_init": assign} if isinstance(self.config, StochasticConfig) else {}

    def exploration(self, settings: Settings) -> Exploration:
        # Reading a variable costs a few percent of a small iteration, even an empty one.
        is_empty = self.log_std_stateless.shape[0] == 0
        return Exploration(np.exp([] if is_empty else self.present_log_std()))

    def learns_in_graph(self) -> bool:
        def is_from(name: str, kind: type) -> bool:
            return getattr(getattr(self, name), "__func__", None) is getattr(kind, name)

        standard = ("update", "normalized", "exploration", "update_rng")
        owner = next(x for x in type(self).__mro__ if "learn_in_graph" in vars(x))
        return (
            all(is_from(name, OnPolicyAgent) for name in standard)
            and is_from("merge_observations", owner)
            and getattr(self.improve, "jit_compile", False)
            and not self.actions.own_heads  # whose noise may not be in proportion to σ
        )

    def policy_variables(self) -> list[Any]:
        return [*self.actor.trainable_variables, self.log_std_stateless]

    def distribution(
        self, scores: tf.Tensor, log_std: Any = None, mask: Any = ()
    ) -> ActionDistribution:
        """The distribution of actions for scores `[B, K]`, by default with the present log-std."""
        log_std = self.log_std_stateless if log_std is None else log_std
        scores = self.actions.masked_in_graph(scores, mask)
        return ActionDistribution(self.actions.heads, scores, tf.convert_to_tensor(log_std))

    def scores(self, observation: Any) -> tf.Tensor:
        """The actor's, for one step. With memory, that is the observation's last part."""
        scores = forward(self.actor, observation)
        return scores[:, : self.actions.score_size] if self.recurrent else scores

    def head_of(self, network: keras.Model) -> keras.Model:
        """What comes after the encoder and the memory, in a network that has either."""
        return [layer for layer in network.layers if isinstance(layer, keras.Model)][-1]

    def head_scores(self, features: tf.Tensor, parts: Any) -> tf.Tensor:
        """The actor's, from what its head reads. To choose from a set, it also reads the items."""
        head, layout = self.head_of(self.actor), self.observations
        reads_items = layout.sets.chosen is not None and not self.config.actor_model
        items = [parts[layout.set_part(layout.sets.chosen or 0)]] if reads_items else []
        return forward(head, [features, *items])

    def remembered(self, batch: Transitions) -> Transitions:
        """With each observation's memory as a further part.

        The next observation's is what the step left, also where a reset then cleared it.
        """
        if not self.recurrent:
            return batch
        before = (*batch.observation, batch.memory)
        after = forward(self.actor, merge_time(before))[:, self.actions.score_size :]
        after = (*batch.next_observation, tf.reshape(after, batch.memory.shape))
        return batch._replace(observation=before, next_observation=after)

    def estimate(
        self, critic: keras.Model, batch: Transitions, reward: tf.Tensor, monte_carlo: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """A critic's values, the advantages of `reward`, and its targets: `[T * N, ...]`."""
        value, next_value = (
            tf.reshape(forward(critic, merge_time(parts)), reward.shape)
            for parts in (batch.observation, batch.next_observation)
        )
        gamma, lam = runtime_constant(self.config.gamma), runtime_constant(self.config.gae_lambda)
        terms = (reward, value, next_value, batch.terminated, batch.truncated, gamma)
        advantage = advantages(*terms, lam)
        target = value + (advantages(*terms, 1.0) if monte_carlo else advantage)
        return merge_time((value, advantage, target))

    def fit_values(
        self, critic: keras.Model, optimizer: Any, batch: Transitions, target: Any, rows: tf.Tensor
    ) -> Figures:
        """A step towards `target` `[T * N, K]` for each of `rows` `[epochs, minibatches, size]`."""
        samples, rows = (merge_time(batch.observation), target), merge_time(rows)
        weights = weights_of(rows)

        def step(index: tf.Tensor) -> Figures:
            (observation, aims), weight = rows_of(samples, rows[index]), weights[index]
            with tf.GradientTape() as tape:
                values = tf.unstack(forward(critic, observation), axis=1)
                pairs = zip(values, tf.unstack(aims, axis=1), strict=True)
                fit_loss = sum(value_loss(value, aim, weight=weight) for value, aim in pairs)
                reg_loss = regularization(critic, self.config.critic_regloss_factor)
                loss = fit_loss + reg_loss
            minimize(optimizer, tape, loss, critic, self.config.clip_critic_gradient_norm)
            return {
                "critic_losses/total_loss": loss,
                "critic_losses/value_loss": fit_loss,
                "critic_losses/reg_loss": reg_loss,
            }

        return stage(lambda: repeat(rows.shape[0], step))


def estimate_figures(value: tf.Tensor, advantage: tf.Tensor, target: tf.Tensor) -> Figures:
    """What `estimate` found, for the logs."""
    return {
        "env_metrics/avg_returns_per_step": tf.reduce_mean(target),
        "env_metrics/avg_advantages_per_step": tf.reduce_mean(advantage),
        "env_metrics/returns_per_step": target,
        "env_metrics/advantages_per_step": advantage,
        "explained_variance": explained_variance(value, target),
    }
