"""Trust region policy optimisation (arXiv 1502.05477)."""

if __name__ == "__main__":  # before TensorFlow's import, so that --help is quick
    from agents.cli.train import main

    raise SystemExit(main("trpo"))

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import agents.backend  # noqa: F401

import numpy as np
import tensorflow as tf

from agents.collect.transitions import Transitions
from agents.compiler.program import Program
from agents.compiler.stages import stage
from agents.config import Scheduled, defaults, flag, key, number, whole
from agents.config.keys import MOST
from agents.learner import Figures, Settings
from agents.maths.losses import mean, standardize
from agents.maths.minibatches import gather, merge_time, minibatch_rows, piece_rows
from agents.maths.trust_region import (
    Product,
    factored_fisher_product,
    flat_gradient,
    flatten,
    line_search,
    natural_step,
)
from agents.models.first_layer import absorb_in_graph, absorbing_layer, merge_absorbed
from agents.models.networks import NetworkFactory, forward, regularization
from agents.models.optimizer import adam
from agents.on_policy import OnPolicyAgent, StochasticConfig, estimate_figures

KL_TOLERANCE = 1.5
STATISTICS_KL = 0.01  # times max_kl, for a change of statistics that the actor cannot absorb


@dataclass(frozen=True, kw_only=True)
class TRPOConfig(StochasticConfig):
    unused = ("adam_actor_alpha", "adam_actor_epsilon", "clip_policy_gradient_norm")

    policy_rate = "max_kl"
    by_task = defaults.TRPO

    max_kl: Scheduled = key(0.01, number(0), "The size of the trust region.", scheduled=True)
    cg_iters: int = key(15, whole(1, MOST), "Steps of conjugate gradient.")
    cg_damping: float = key(0.1, number(0), "Added to the Fisher matrix's diagonal.")
    backtrack_steps: int = key(10, whole(0, MOST), "How often the line search may halve the step.")
    entropy_factor: Scheduled = key(
        0.0, number(0), "The bonus for entropy, per action dimension.", scheduled=True
    )
    critic_epochs: int = key(10, whole(1, MOST), "The critic's passes over each rollout.")
    normalize_advantages: bool = key(True, flag, "Standardise advantages over the rollout.")


class TRPOAgent(OnPolicyAgent):
    algorithm = "trpo"
    Config = TRPOConfig
    config: TRPOConfig

    def create(self, networks: NetworkFactory) -> None:
        config = self.config
        # No shared encoder: the critic's fit would move the policy out of its trust region.
        if config.memory:
            self.recurrent = networks.recurrent(config.memory, config.memory_size)
            self.actor = networks.remembering(self.recurrent, self.actions.score_size)[0]
        else:
            self.actor = networks.network("actor", self.actions.score_size)
        self.critic = networks.own_critic(self.recurrent)
        self.log_std_stateless = self.add_log_std(config.log_std_init, config.shared_log_std)
        self.critic_optimizer = adam(self.critic.trainable_variables, config.adam_critic_epsilon)
        self.improve = self.program(self._improve, in_stages=True)
        self.distance = self.program(self._distance)
        if config.memory:  # under XLA, a second derivative through the memory's loop is very slow
            self.improve = Program(self._improve, self.device, jit_compile=False)

    def plan(self, rng: np.random.Generator) -> np.ndarray:
        """The critic's rows, `[epochs, minibatches, batchsize]`."""
        config = self.config
        return minibatch_rows(rng, config.rollout, config.batchsize, config.critic_epochs)

    def logged_settings(self, settings: Settings) -> Figures:
        return {"optimizer/critic_lr": settings["adam_critic_alpha"]}

    def merge_observations(self, transitions: Transitions) -> None:
        """New statistics make a new policy, and their drift can outweigh every step. So the
        actor's first layer undoes them, or else only as much is merged as barely changes it."""
        normalizer = self.normalizer
        if not normalizer.tracks_features or normalizer.is_held:
            return
        raw = transitions.observation_rows
        recipe = None if self.recurrent else self.host_actor.recipe
        if not merge_absorbed(normalizer, raw, self.actor, recipe):
            before = normalizer.scaling(raw)
            most = STATISTICS_KL * self.config.settings_at(self.step)["max_kl"]

            def is_near() -> bool:
                after = normalizer.scaling(raw)
                return self.distance(before, after, transitions.mask, transitions.memory) <= most

            normalizer.update_observations_if(raw, self.update_rng(), is_near)

    def learns_in_graph(self) -> bool:
        return super().learns_in_graph() and bool(self._absorbing_layer())

    def learn_in_graph(self, batch: Any, rescaled: Any, plan: Any, settings: Settings) -> Figures:
        figures = super().learn_in_graph(batch, rescaled, plan, settings)
        kernel, bias = self._absorbing_layer()
        stage(lambda: absorb_in_graph(kernel, bias, batch.observation[0], rescaled[0]))
        return figures

    def _absorbing_layer(self) -> list[Any]:
        return absorbing_layer(self.normalizer, self.actor, self.host_actor.recipe)

    def _distance(self, before: Any, after: Any, mask: Any, memory: Any) -> tf.Tensor:
        mask, memory = merge_time((mask, [memory] if self.recurrent else []))
        old, new = (
            self.distribution(self.scores([*x, *memory]), mask=mask) for x in (before, after)
        )
        return tf.reduce_mean(old.kl(new))

    def _improve(self, batch: Transitions, rows: tf.Tensor, settings: Settings) -> Figures:
        """The whole update. The policy's step and the critic's fit do not wait for each other."""
        batch = self.remembered(batch)
        value, advantage, target = stage(lambda: self.estimate(self.critic, batch, batch.reward))

        def step_policy() -> Figures:
            config, figures = self.config, estimate_figures(value, advantage, target)
            scaled = standardize(advantage, config.num_stab_advnorm)
            gains = scaled if config.normalize_advantages else advantage
            return figures | self._step_policy(batch, gains, settings)

        figures = stage(step_policy)
        self.critic_optimizer.learning_rate.assign(settings["adam_critic_alpha"])
        figures |= self.fit_values(self.critic, self.critic_optimizer, batch, target[:, None], rows)
        return figures | {
            "mean_prediction": tf.reduce_mean(value),
            "actor_weight_norm": tf.norm(flatten(self.policy_variables())),
            "critic_weight_norm": tf.norm(flatten(self.critic.trainable_variables)),
        }

    def _in_pieces(self, batch: Transitions, advantage: tf.Tensor) -> tuple[Any, ...]:
        """The actor's scores as a function of its weights, and what goes with their rows.

        That is the action, the mask, the advantage, and a weight that leaves out padding.
        """
        config, observation = self.config, merge_time(batch.observation)
        samples = (*merge_time((batch.action, batch.mask)), advantage)
        if not (recurrent := self.recurrent):
            return lambda: forward(self.actor, observation), *samples, None
        steps, count, length = config.steps_per_env, config.num_envs, config.piece_length
        rows = tf.constant(piece_rows(np.arange(-(-steps // length) * count), steps, count, length))
        ((*parts, memory), goes_on, samples), weight = gather(
            (observation, merge_time(~batch.ended), samples), rows
        )

        def scores() -> tf.Tensor:
            features = recurrent.unroll(parts, memory, goes_on, length)[0]
            return self.head_scores(features, parts)

        return scores, *samples, weight

    def _surrogates(
        self, batch: Transitions, advantage: tf.Tensor, settings: Settings
    ) -> tuple[list[Any], Callable[[], Figures], Product]:
        """The policy's variables, a measure of their present values, and the Fisher product.

        Further columns of `advantage` `[T * N, 1 + C]` give the measure's `costs`.
        """
        config = self.config
        scores, action, mask, advantage, weight = self._in_pieces(batch, advantage)
        variables = [variable.value for variable in self.policy_variables() if all(variable.shape)]
        log_std = tf.stop_gradient(self.log_std_stateless)
        old = self.distribution(tf.stop_gradient(scores()), log_std, mask)
        old_log_prob = old.log_prob(action)

        def measure() -> Figures:
            policy = self.distribution(scores(), mask=mask)
            ratio = tf.exp(policy.log_prob(action) - old_log_prob)
            gain, *costs = (mean(ratio * each, weight) for each in tf.unstack(advantage, axis=1))
            entropy = mean(policy.entropy(), weight) / self.actions.action_size
            reg_loss = regularization(self.actor, config.actor_regloss_factor)
            return {
                "objective": gain + settings["entropy_factor"] * entropy - reg_loss,
                "surrogate_gain": gain,
                "entropy": entropy,
                "kl": mean(old.kl(policy), weight),
            } | ({"costs": costs} if costs else {})

        product = factored_fisher_product(
            lambda: (scores(), tf.convert_to_tensor(self.log_std_stateless)),
            lambda own, log_std: mean(old.kl(self.distribution(own, log_std, mask)), weight),
            variables,
            config.cg_damping,
        )
        return variables, measure, product

    def _step_policy(self, batch: Transitions, advantage: tf.Tensor, settings: Settings) -> Figures:
        config, max_kl = self.config, settings["max_kl"]
        variables, measure, product = self._surrogates(batch, advantage[:, None], settings)
        with tf.GradientTape() as tape:
            before = measure()["objective"]
        gradient = flat_gradient(tape, before, variables)
        natural = natural_step(gradient, product, max_kl, config.cg_iters)

        def accepts(_: tf.Tensor) -> tf.Tensor:
            now = measure()
            improves = tf.math.is_finite(now["objective"]) & (now["objective"] > before)
            return natural.usable & improves & (now["kl"] <= KL_TOLERANCE * max_kl)

        fraction = line_search(variables, natural.step, accepts, 1 + config.backtrack_steps)
        after = measure()
        objective = after.pop("objective")
        return after | {
            "expected_improvement": fraction * natural.expected_gain,
            "actual_improvement": tf.where(fraction > 0, objective - before, 0.0),
            "step_fraction": fraction,
            "step_norm": fraction * tf.norm(natural.step),
            "cg_residual": natural.residual,
            # A gradient that is zero or not finite, or curvature that is not positive.
            "step_unusable": tf.cast(~natural.usable, tf.float32),
        }
