"""Lyapunov barrier policy optimisation (arXiv 2103.09230)."""

if __name__ == "__main__":  # before TensorFlow's import, so that --help is quick
    from agents.cli.train import main

    raise SystemExit(main("lbpo"))

import logging
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from agents.agent import Figures, Settings
from agents.config import OnPolicyConfig, Scheduled, choice, flag, key, number, whole, with_default
from agents.config.keys import positive
from agents.constrained import ConstrainedAgent
from agents.envs.actions import ActionLayout
from agents.experience.cost_forecast import CostForecast
from agents.experience.cost_ledger import CostEstimate, CostLedger
from agents.experience.transitions import Exploration, Transitions
from agents.maths.barrier import Aim, barrier_step, budget, loss_weights
from agents.maths.losses import value_loss
from agents.maths.minibatches import gather, merge_time, minibatch_rows
from agents.maths.program import repeat
from agents.maths.returns import advantages
from agents.maths.trust_region import fisher_product, flat_gradient, line_search
from agents.models.networks import NetworkFactory, forward, regularization
from agents.models.optimizer import adam, descend
from agents.training.safe_start import policy_source, start_safely

log = logging.getLogger("agents")

TRIES = 10  # α = 1, ½, ... 2⁻⁹
AIMED_KL = 0.7  # times max_kl: a step aimed at the very edge is over it half of the time
FISHER_STATES = 800  # the Fisher matrix is taken over at least this many, evenly spaced
MOMENTS_KL = 2  # times max_kl, for the step and the change of moments together
REWARD, COST = 0, 1  # the columns of everything that both critics give


@dataclass(frozen=True, kw_only=True)
class LBPOConfig(OnPolicyConfig):
    rollout: int = with_default(OnPolicyConfig, "rollout", 4000)
    batchsize: int = with_default(OnPolicyConfig, "batchsize", 256)
    gae_lambda: float = with_default(OnPolicyConfig, "gae_lambda", 0.9)
    adam_critic_alpha: Scheduled = with_default(OnPolicyConfig, "adam_critic_alpha", 1e-3)
    cost_limit: Scheduled = key(25.0, number(0), "The limit d on episode cost.", scheduled=True)
    safe_start: Any = key(None, policy_source, "The first policy. None has outputs near zero.")
    mode: str = key("barrier", choice("barrier", "backtrack"), "LBPO, or the paper's baseline.")
    beta: float = key(0.001, positive, "The barrier's strength. More keeps further from the limit.")
    beta_thres: float = key(0.0, number(0), "The cost term is dropped while β / ε is at most this.")
    budget_scale: float | None = key(
        None, positive, "The k of the budget ε = k (d − J). None is min(1 − γ, 1 / T)."
    )
    cost_margin: float | None = key(
        1.5,
        number(0),
        "J is raised by the recent forecasts' mean error and this many of their deviations.",
        optional=True,
    )
    solve_barrier: bool = key(
        True, flag, "Minimise the barrier over the trust region. False follows its slope at π_B."
    )
    max_kl: Scheduled = key(0.03, number(0), "The size of the trust region.", scheduled=True)
    cg_iters: int = key(10, whole(1), "Steps of conjugate gradient.")
    cg_damping: float = key(0.1, number(0), "Added to the Fisher matrix's diagonal.")
    noise_sigma: Scheduled = key(0.3, positive, "The σ of the exploration noise.", scheduled=True)
    critic_steps: int = key(80, whole(1), "The critics' gradient steps on each rollout.")
    correct_slopes: bool = key(
        True, flag, "Correct the critics' slopes by how their errors follow the noise."
    )


class Anchor(NamedTuple):
    """π_B, the policy that collected the batch. Every candidate is judged against it."""

    observation: Any
    action: Any  # [B, A], without noise
    value: Any  # [B, 2], of that action
    missed_slope: Any  # [B, 2, A], the part of ∂Q/∂a that the critics have not learned


class LBPOAgent(ConstrainedAgent):
    algorithm = "lbpo"
    Config = LBPOConfig
    config: LBPOConfig

    @classmethod
    def check_actions(cls, actions: ActionLayout) -> None:
        actions.require_bounded_box(cls.__name__)

    def create(self, networks: NetworkFactory) -> None:
        config, size = self.config, self.actions.action_size
        first = config.settings_at(0)
        self.actor = networks.bounded_actor(size)
        # A head of zeros has no slope, so a cost that was never seen pushes nowhere.
        self.critic = networks.action_critic(size, head_gain=0)
        self.cost_critic = networks.action_critic(size, head_gain=0)
        log_std = keras.initializers.Constant(math.log(first["noise_sigma"]))
        self.log_std_stateless = self.add_weight((1,), log_std, trainable=False, name="log_std")
        self.critic_optimizer = adam(self._critic_variables(), config.adam_critic_epsilon)
        self.ledger, self.forecast = CostLedger(), CostForecast()
        # The cost critic counts in limits, so that the unit of cost does not matter.
        self.cost_unit = first["cost_limit"] or 1.0
        self.improve, self.judge = self.program(self._improve), self.program(self._judge)

    def warm_start(self) -> None:
        if self.config.model_load_path_prefix:
            super().warm_start()
        else:
            start_safely(self, self.config.safe_start, self.config.settings_at(0)["noise_sigma"])

    def exploration(self, settings: Settings) -> Exploration:
        self.log_std_stateless.assign([math.log(settings["noise_sigma"])])
        return Exploration(std=settings["noise_sigma"])

    def update(self, transitions: Transitions, settings: Settings) -> Figures:
        config, rng, limit = self.config, self.update_rng(), settings["cost_limit"]
        cost, figures = self.ledger.enter(self.supply.episodes, transitions.cost, limit)
        if self.ledger.starts_unsafe:
            log.warning(
                f"The first policy is not safe: its episodes cost {figures['cost_estimate']:.3g}, "
                f"and cost_limit is {limit:g}. LBPO lowers the cost before it raises the return. "
                "For a safe first policy, set safe_start or lower noise_sigma."
            )
        if cost:
            self.forecast.observe(cost.mean)
        aim, epsilon = self._aim(cost, limit)
        batch = self.normalized(transitions)
        batch = batch._replace(cost=(batch.cost / self.cost_unit).astype(np.float32))
        epochs = math.ceil(config.critic_steps / max(config.rollout // config.batchsize, 1))
        rows = np.concatenate(minibatch_rows(rng, config.rollout, config.batchsize, epochs))
        applied = self.actions.clip(batch.action)
        anchor, step = self.improve(batch, applied, rows[: config.critic_steps], aim, settings)
        share, change, kl = self._merge_observations(transitions, anchor, aim, settings, rng)
        predicted = None
        if cost:
            predicted = float(change[COST]) * self.cost_unit * cost.length
            self.forecast.expect(cost.mean + predicted)
        outcome = {"kl": kl, "moments_share": share, "predicted_cost_change": predicted}
        return figures | {"budget": epsilon} | step | outcome

    def _aim(self, cost: CostEstimate | None, limit: float) -> tuple[Aim, float | None]:
        """The aim, in the cost critic's unit, and ε in the environment's."""
        config = self.config
        if cost is None:  # nothing is known to be safe, so only the critics learn
            return Aim(np.zeros(2, np.float32), 0.0, 0.0), None
        if config.mode == "backtrack":
            pure = np.array([cost.mean < limit, cost.mean >= limit], np.float32)
            return Aim(pure, math.inf, 0.0), None
        bound = cost.mean
        if config.cost_margin is not None:
            bound += self.forecast.margin(cost, config.cost_margin, limit)
        epsilon = budget(limit, bound, config.gamma, cost.length, config.budget_scale)
        u, w = loss_weights(epsilon, config.beta, config.beta_thres)
        # Between the margin and the limit, the barrier asks for just enough of a fall in cost.
        solves = config.solve_barrier and cost.mean < limit and w > 0
        weights = np.array([u, w * self.cost_unit if u else w], np.float32)
        return Aim(weights, epsilon / self.cost_unit, config.beta * solves), epsilon

    def _improve(
        self, batch: Transitions, applied: tf.Tensor, rows: tf.Tensor, aim: Aim, settings: Settings
    ) -> tuple[Anchor, Figures]:
        """Fit the critics to this batch, and then step the policy. `rows` is `[steps, size]`."""
        observation, sampled, applied = merge_time((batch.observation, batch.action, applied))
        self.critic_optimizer.learning_rate.assign(settings["adam_critic_alpha"])
        samples = (observation, applied, self._returns(batch))
        figures = repeat(rows.shape[0], lambda i: self._fit_critics(*gather(samples, rows[i])))

        action = forward(self.actor, observation)
        # Stein's lemma: for Gaussian noise n, the mean of f(a + n) n / σ² is the mean slope of f.
        error = self._returns(batch) - self._values(observation, applied)
        error -= tf.reduce_mean(error, axis=0)
        slope = error[:, :, None] * (sampled - action)[:, None] / settings["noise_sigma"] ** 2
        slope = slope if self.config.correct_slopes else tf.zeros_like(slope)
        anchor = Anchor(observation, action, self._values(observation, action), slope)
        figures |= self._step_policy(anchor, aim, settings)
        return anchor, figures | {
            "mean_prediction": tf.reduce_mean(anchor.value[:, REWARD]),
            "mean_cost_prediction": tf.reduce_mean(anchor.value[:, COST]) * self.cost_unit,
        }

    def _returns(self, batch: Transitions) -> tf.Tensor:
        """The λ-returns of reward and of cost, `[T * N, 2]`."""
        config, steps = self.config, batch.reward.shape[0]
        value, next_value = (
            tf.reshape(self._values(parts, forward(self.actor, parts)), (steps, -1))
            for parts in merge_time((batch.observation, batch.next_observation))
        )
        signal = tf.reshape(tf.stack([batch.reward, batch.cost], axis=-1), (steps, -1))
        terminated, truncated = (tf.repeat(x, 2, 1) for x in (batch.terminated, batch.truncated))
        terms = (signal, value, next_value, terminated, truncated)
        return tf.reshape(value + advantages(*terms, config.gamma, config.gae_lambda), (-1, 2))

    def _fit_critics(self, samples: Any, weight: tf.Tensor) -> Figures:
        config, (observation, action, target) = self.config, samples
        with tf.GradientTape() as tape:
            value = self._values(observation, action)
            fits = [value_loss(value[:, i], target[:, i], weight=weight) for i in (REWARD, COST)]
            loss = sum(fits) + sum(
                regularization(critic, config.critic_regloss_factor)
                for critic in (self.critic, self.cost_critic)
            )
        variables = self._critic_variables()
        gradients = tape.gradient(loss, variables)
        descend(self.critic_optimizer, gradients, variables, config.clip_critic_gradient_norm)
        return {"critic_losses/value_loss": fits[REWARD], "critic_losses/cost_loss": fits[COST]}

    def _step_policy(self, anchor: Anchor, aim: Aim, settings: Settings) -> Figures:
        """The trust-region step, halved until it is good and safe. α is 0 if π_B stays."""
        config, max_kl = self.config, settings["max_kl"]
        variables = [variable.value for variable in self.actor.trainable_variables]
        with tf.GradientTape(persistent=True) as tape:
            changes = tf.unstack(self._judge(anchor.observation, anchor, settings)[0])
        gradients = tf.stack([flat_gradient(tape, change, variables) for change in changes])

        stride = max(anchor.action.shape[0] // FISHER_STATES, 1)
        few = tf.nest.map_structure(lambda x: x[::stride], anchor)
        product = fisher_product(
            lambda: _kl(forward(self.actor, few.observation) - few.action, settings),
            variables,
            config.cg_damping,
        )
        step, weights = barrier_step(gradients, product, AIMED_KL * max_kl, config.cg_iters, aim)
        signed = weights * [1, -1]
        expected = tf.reduce_sum(signed * tf.linalg.matvec(gradients, step))

        def accepts(alpha: tf.Tensor) -> tf.Tensor:
            change, kl = self._judge(anchor.observation, anchor, settings)
            improves = (expected > 0) & (tf.reduce_sum(signed * change) >= 0.1 * alpha * expected)
            return improves & (kl <= max_kl) & (change[COST] <= tf.maximum(aim.budget, 0.0))

        recovers = weights[REWARD] == 0
        return {
            "alpha": line_search(variables, step, accepts, TRIES),
            "reward_weight": weights[REWARD],
            "cost_weight": weights[COST] / tf.where(recovers, 1.0, self.cost_unit),
        }

    def _judge(self, seen: Any, anchor: Anchor, settings: Settings) -> tuple[tf.Tensor, tf.Tensor]:
        """Mean (ΔQ, ΔQc) and KL from π_B, of the actor when it reads π_B's states as `seen`."""
        action = forward(self.actor, seen)
        shift = action - anchor.action
        change = self._values(anchor.observation, action) - anchor.value
        change += tf.reduce_sum(anchor.missed_slope * shift[:, None], axis=2)
        return tf.reduce_mean(change, axis=0), _kl(shift, settings)

    def _merge_observations(
        self, batch: Transitions, anchor: Anchor, aim: Aim, settings: Settings, rng: Any
    ) -> tuple[float, Any, Any]:
        """New moments make a new policy, so merge only a share of the batch that passes the check.

        Gives that share, and what `_judge` says of the policy that results.
        """
        raw = tuple(part.reshape(-1, *part.shape[2:]) for part in batch.observation)
        before, order = self.normalizer.state(), rng.permutation(len(raw[0]))
        for stride in 2 ** np.arange(TRIES):
            self.normalizer.update_observations((raw[0][order[::stride]],))
            change, kl = self.judge(self.normalizer.scaling(raw), anchor, settings)
            if kl <= MOMENTS_KL * settings["max_kl"] and change[COST] <= max(aim.budget, 0):
                return 1 / stride, change, kl
            self.normalizer.restore(before)
        change, kl = self.judge(anchor.observation, anchor, settings)
        return 0.0, change, kl

    def merge_moments(self, transitions: Transitions) -> None:
        self.supply.merge_returns(transitions)  # `update` has merged the observations

    def _values(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        """(Q, Qc) as `[B, 2]`."""
        critics = (self.critic, self.cost_critic)
        return tf.concat([forward(critic, [*observation, action]) for critic in critics], axis=1)

    def _critic_variables(self) -> list[Any]:
        return [*self.critic.trainable_variables, *self.cost_critic.trainable_variables]


def _kl(shift: tf.Tensor, settings: Settings) -> tf.Tensor:
    """mean ‖π − π_B‖² / (2σ²)."""
    return tf.reduce_mean(tf.reduce_sum(shift * shift, axis=1)) / (2 * settings["noise_sigma"] ** 2)
