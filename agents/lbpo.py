"""Lyapunov barrier policy optimisation (arXiv 2103.09230)."""

if __name__ == "__main__":  # before TensorFlow's import, so that --help is quick
    from agents.cli.train import main

    raise SystemExit(main("lbpo"))

import logging
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import agents.backend  # noqa: F401

import keras
import numpy as np
import tensorflow as tf

from agents.acting.actions import ActionLayout
from agents.acting.description import Exploration
from agents.collect.transitions import Transitions
from agents.compiler.loops import repeat
from agents.config import OnPolicyConfig, Scheduled, defaults
from agents.config.keys import MOST, Scope, choice, flag, key, number, positive, whole, with_default
from agents.config.limits import as_array, from_columns, in_words
from agents.constrained import ConstrainedAgent, cost_limit_key
from agents.learner import Figures, Settings
from agents.maths.barrier import Goal, barrier_step, budget, loss_weights
from agents.maths.losses import value_loss
from agents.maths.minibatches import gather, merge_time, minibatch_rows
from agents.maths.returns import advantages
from agents.maths.trust_region import Product, fisher_product, flat_gradient, line_search
from agents.models.first_layer import merge_absorbed
from agents.models.networks import NetworkFactory, forward, regularization
from agents.models.optimizer import adam, descend
from agents.runs.state import Weights
from agents.safety import noise
from agents.safety.cost_ledger import CostEstimate
from agents.safety.guard import Guard
from agents.safety.safe_start import policy_source
from agents.system.storage import State

log = logging.getLogger("agents")

TRIES = 10  # α = 1, ½, ... 2⁻⁹
AIMED_KL = 0.7  # times max_kl: a step aimed at the very edge is over it half of the time
FISHER_STATES = 800  # the Fisher matrix is taken over at least this many, evenly spaced
STATISTICS_KL = 2  # times max_kl, for the step and the change of statistics together
SETTLING = 8  # first iterations, when statistics grow too fast for a layer to undo
REWARD, COST = 0, slice(1, None)  # the columns of everything that both critics give


@dataclass(frozen=True, kw_only=True)
class LBPOConfig(OnPolicyConfig):
    unused = (
        "adam_actor_alpha",
        "adam_actor_epsilon",
        "clip_policy_gradient_norm",
        "actor_regloss_factor",
        "num_stab_advnorm",
    )

    policy_rate = "max_kl"
    by_task = defaults.LBPO
    plays_at_random = False

    adam_critic_alpha: Scheduled = with_default(OnPolicyConfig, "adam_critic_alpha", 1e-3)
    gae_lambda: float = with_default(OnPolicyConfig, "gae_lambda", 0.9)
    cost_limit: Any = cost_limit_key()
    safe_start: Any = key(
        None, policy_source, "The first policy. None has outputs near zero.", scope=Scope.START
    )
    mode: str = key("barrier", choice("barrier", "backtrack"), "LBPO, or the paper's baseline.")
    beta: float = key(1e-4, positive, "The barrier's strength. More keeps further from the limit.")
    beta_thres: float = key(0.0, number(0), "The cost term is dropped while β / ε is at most this.")
    budget_scale: float | None = key(
        None, positive, "The k of the budget ε = k (d − J). None spends half of d − J."
    )
    cost_margin: float | None = key(
        2.3,
        number(0),
        "It aims under the limit by its forecasts' mean error and this many of their deviations.",
        optional=True,
    )
    solve_barrier: bool = key(
        True, flag, "Minimise the barrier over the trust region. False follows its slope at π_B."
    )
    max_kl: Scheduled = key(0.03, number(0), "The size of the trust region.", scheduled=True)
    cg_iters: int = key(10, whole(1, MOST), "Steps of conjugate gradient.")
    cg_damping: float = key(0.1, number(0), "Added to the Fisher matrix's diagonal.")
    noise_sigma: Scheduled | None = key(
        None, positive, "The σ of the exploration noise. None learns it.", scheduled=True
    )
    critic_steps: int = key(80, whole(1, MOST), "The critics' gradient steps on each rollout.")
    fall_back: bool = key(
        True, flag, "Go back to a policy that was measured as safe when a step goes far over."
    )
    correct_slopes: bool = key(
        True, flag, "Correct the critics' slopes by how their errors follow the noise."
    )

    def memory_needs(self, row_bytes: int) -> dict[str, int]:
        rows = self.critic_steps * min(self.batchsize, self.rollout)
        return super().memory_needs(row_bytes) | {"critic_steps": 8 * rows}


class Anchor(NamedTuple):
    """π_B, the policy that collected the batch. Every candidate is compared with it."""

    observation: Any
    action: Any  # [B, A], without noise
    noise: Any  # [B, A], as it was drawn
    sigma: Any  # [A]
    value: Any  # [B, 1 + C]: Q and each Qc, of the action with its noise
    error: Any  # [B, 1 + C], the part of the return that the critics have not learned


class LBPOAgent(ConstrainedAgent):
    algorithm = "lbpo"
    Config = LBPOConfig
    config: LBPOConfig
    critic_takes_action = True

    @classmethod
    def check_actions(cls, actions: ActionLayout) -> None:
        actions.require_bounded_box(cls.__name__)

    def create(self, networks: NetworkFactory) -> None:
        config, size = self.config, self.actions.action_size
        first, self.ledger = config.settings_at(0), self.new_ledger()
        self.actor = networks.bounded_actor(size)
        # A head of zeros has no slope, so a cost that was never seen pushes nowhere.
        self.critic = networks.action_critic(size, head_gain=0)
        self.cost_critic = networks.action_critic(size, outputs=self.cost_count, head_gain=0)
        log_std = keras.initializers.Constant(math.log(first.get("noise_sigma", noise.FIRST)))
        learns = config.noise_sigma is None
        self.log_std_stateless = self.add_weight((size,), log_std, trainable=learns, name="log_std")
        self.critic_optimizer = adam(self._critic_variables(), config.adam_critic_epsilon)
        self.guard = Guard(self.ledger)
        self.improve, self.predict_change = self.program(self._improve), self.program(self._predict)

    def exploration(self, settings: Settings) -> Exploration:
        return Exploration(self._sigma(settings))

    def _sigma(self, settings: Settings) -> np.ndarray:
        """The learned σ, or as much of `noise_sigma` as the budget has allowed so far."""
        sigma = np.exp(self.log_std_stateless.numpy())
        return np.minimum(sigma, settings.get("noise_sigma", math.inf), dtype=np.float32)

    def update(self, transitions: Transitions, settings: Settings) -> Figures:
        config, guard, rng = self.config, self.guard, self.update_rng()
        limit, seen = as_array(settings["cost_limit"]), transitions.observation_rows
        cost, figures = self.ledger.enter(self.episodes, transitions.cost, limit)
        if self.ledger.starts_unsafe:
            spent = in_words(from_columns("cost_estimate", figures), ".3g")
            log.warning(
                f"The first policy is not safe: its episodes cost {spent}, and cost_limit is "
                f"{in_words(settings['cost_limit'], 'g')}. LBPO lowers the cost before it raises "
                "the return. For a safe first policy, set safe_start or lower any noise_sigma."
            )
        safer, iterations = None, config.run_length / config.rollout
        is_measured = len(self.episodes.finished.costs) > 0
        if cost and is_measured and config.fall_back and config.mode == "barrier":
            safer = guard.safer_policy(self._policy_state(), cost, limit, iterations)
        goal, epsilon = self._goal(cost, limit)
        marks, weights = guard.walls.marked(seen)
        settings = settings | {"marks": self.normalizer.scaling(marks), "mark_weights": weights}
        settings["max_kl"] *= guard.trust(cost, limit, iterations)
        settings |= self._noise_plan(cost, limit, goal, settings)

        batch, unit = self.normalized(self.in_cost_units(transitions)), self.ledger.unit
        epochs = math.ceil(config.critic_steps / max(config.rollout // config.batchsize, 1))
        rows = np.concatenate(minibatch_rows(rng, config.rollout, config.batchsize, epochs))
        anchor, step = self.improve(batch, rows[: config.critic_steps], goal, settings)
        share, change, kl = self._merge_observations(seen, anchor, goal, settings, rng)

        predicted = None
        guard.forecast.expect_nothing()
        if safer:
            self._restore_policy(safer)
            if guard.has_hit_a_wall(seen, transitions.cost, limit, rng):
                self._narrow_noise(settings["sigma"])
        elif cost:
            predicted = change[COST].reshape(unit.shape) * unit * cost.length
            if step["reward_weight"]:  # a recovery promises far more, and so errs far more
                guard.forecast.expect(predicted)
        step |= self.ledger.columns(
            budget=epsilon,
            cost_weight=step.pop("cost_weight") / (unit if step["reward_weight"] else 1),
            mean_cost_prediction=step.pop("mean_cost_prediction") * unit,
            predicted_cost_change=predicted,
        )
        outcome = {"kl": kl, "moments_share": share, "fallbacks": guard.fallback.count}
        return figures | step | outcome | {"noise_sigma": settings["sigma"].mean()}

    def closing_remarks(self) -> list[str]:
        iterations = self.config.run_length / self.config.rollout
        return super().closing_remarks() + self.guard.walls.remarks(iterations)

    def _goal(self, cost: CostEstimate | None, limit: Any) -> tuple[Goal, Any]:
        """The goal in the cost critic's units, and ε in the environment's."""
        config, unit, none = self.config, self.ledger.unit.ravel(), np.zeros(self.cost_count)
        # A limit of 0 that is kept leaves no budget, but nor is there a slope to spend one on.
        is_unseen = np.ravel((limit == 0) & (cost.mean == 0)) if cost else none > 0
        is_over = np.ravel(cost.mean >= limit) & ~is_unseen if cost else none > 0
        reach = self.guard.reach(cost, limit) if cost else np.float32(none)

        def goal(u: float, w: Any, room: Any, beta: float = 0.0) -> Goal:
            return Goal(np.array([u, *w], np.float32), np.float32(room), beta, is_over, reach)

        if cost is None:  # nothing is known to be safe, so only the critics learn
            return goal(0, none, none), None
        if config.mode == "backtrack":
            return goal(not is_over.any(), is_over, none + math.inf), None
        spare = self.guard.spare(cost, limit, config.cost_margin)
        epsilon = np.ravel(budget(spare, cost.length, config.budget_scale))
        room = np.where(is_unseen, math.inf, epsilon)
        u, w = np.transpose([loss_weights(x, config.beta, config.beta_thres) for x in room])
        # Between the margin and the limit, the barrier asks for just enough of a fall in cost.
        beta = config.beta * (config.solve_barrier and bool(w.any()))
        return goal(u.all(), w * unit if u.all() else 1 - u, room / unit, beta), epsilon

    def _noise_plan(
        self, cost: CostEstimate | None, limit: Any, goal: Goal, settings: Settings
    ) -> Settings:
        """This rollout's σ, the σ to widen to before the step, and what that may add to each Qc."""
        config, sigma, max_kl = self.config, self._sigma(settings), settings["max_kl"]
        wanted, allowed = sigma, noise.SHARE_OF_BUDGET * np.maximum(goal.budget, 0)
        if config.noise_sigma is not None:
            scheduled = config.settings_at(self.step + config.rollout)["noise_sigma"]
            wanted = np.minimum(scheduled, noise.widest_step(sigma, max_kl))
        elif cost:
            wanted = self.guard.wanted_sigma(sigma, max_kl, limit, self.step / config.run_length)
            if not self.ledger.was_ever_safe:
                of_a_step = np.ravel(cost.mean / cost.length / self.ledger.unit)
                allowed = np.where(goal.is_over, noise.SHARE_OF_UNSAFE_COST * of_a_step, allowed)
        return {"sigma": sigma, "wanted": np.float32(wanted), "noise_budget": np.float32(allowed)}

    def _improve(
        self, batch: Transitions, rows: tf.Tensor, goal: Goal, settings: Settings
    ) -> tuple[Anchor, Figures]:
        """Fit the critics to this batch, and then step the policy. `rows` is `[steps, size]`."""
        observation, sampled = merge_time((batch.observation, batch.action))
        self.critic_optimizer.learning_rate.assign(settings["adam_critic_alpha"])
        samples = (observation, sampled, self._returns(batch))
        figures = repeat(rows.shape[0], lambda i: self._fit_critics(*gather(samples, rows[i])))

        action = forward(self.actor, observation)
        value = self._values(observation, sampled)
        error = self._returns(batch) - value
        error = (error - tf.reduce_mean(error, axis=0)) * float(self.config.correct_slopes)
        anchor = Anchor(observation, action, sampled - action, settings["sigma"], value, error)
        self._widen_noise(anchor, settings)
        figures |= self._step_policy(anchor, goal, settings)
        return anchor, figures | {
            "mean_prediction": tf.reduce_mean(value[:, REWARD]),
            "mean_cost_prediction": tf.reduce_mean(value[:, COST], axis=0),
        }

    def _returns(self, batch: Transitions) -> tf.Tensor:
        """The λ-returns of reward and of each cost, `[T * N, 1 + C]`."""
        signal = tf.concat([batch.reward[..., None], batch.cost], axis=-1)
        value, next_value = (
            tf.reshape(self._values(parts, forward(self.actor, parts)), signal.shape)
            for parts in merge_time((batch.observation, batch.next_observation))
        )
        terms = (signal, value, next_value, batch.terminated, batch.truncated)
        return merge_time(value + advantages(*terms, self.config.gamma, self.config.gae_lambda))

    def _fit_critics(self, samples: Any, weight: tf.Tensor) -> Figures:
        config, (observation, action, target) = self.config, samples
        with tf.GradientTape() as tape:
            value = self._values(observation, action)
            fits = [
                value_loss(value[:, i], target[:, i], weight=weight) for i in range(value.shape[1])
            ]
            loss = sum(fits) + sum(
                regularization(critic, config.critic_regloss_factor)
                for critic in (self.critic, self.cost_critic)
            )
        variables = self._critic_variables()
        gradients = tape.gradient(loss, variables)
        descend(self.critic_optimizer, gradients, variables, config.clip_critic_gradient_norm)
        return {"critic_losses/value_loss": fits[0], "critic_losses/cost_loss": sum(fits[1:])}

    def _widen_noise(self, anchor: Anchor, settings: Settings) -> None:
        """Move σ towards the one that is wanted, as far as its share of ε allows."""
        now = tf.math.log(anchor.sigma)
        rise = tf.math.log(settings["wanted"]) - now
        self.log_std_stateless.assign(now + rise)
        cost, allowed = self._predict(anchor.observation, anchor)[0][COST], settings["noise_budget"]
        share = tf.reduce_min(tf.where(cost > allowed, allowed / cost, 1.0))
        self.log_std_stateless.assign(now + tf.minimum(rise, share * rise))

    def _step_policy(self, anchor: Anchor, goal: Goal, settings: Settings) -> Figures:
        """The trust-region step, halved until it is good and safe. α is 0 if π_B stays."""
        max_kl, log_std = settings["max_kl"], self.log_std_stateless
        variables = [x.value for x in (*self.actor.trainable_variables, log_std) if x.trainable]
        widened = tf.stop_gradient(log_std)
        with tf.GradientTape(persistent=True) as tape:
            before = self._predict(anchor.observation, anchor)[0]  # what widening has changed
            changes = tf.unstack(before)
        gradients = tf.stack([flat_gradient(tape, change, variables) for change in changes])

        product, aim = self._fisher(anchor, variables, settings), AIMED_KL * max_kl
        left = goal._replace(budget=goal.budget - before[COST])
        step, weights = barrier_step(gradients, product, aim, self.config.cg_iters, left)
        signed = tf.concat([weights[:1], -weights[COST]], axis=0)
        expected = tf.reduce_sum(signed * tf.linalg.matvec(gradients, step))
        most = tf.maximum(goal.budget, tf.maximum(before[COST], 0.0))

        def accepts(alpha: tf.Tensor) -> tf.Tensor:
            change, kl = self._predict(anchor.observation, anchor)
            kl += tf.reduce_sum(tf.square(log_std - widened))
            gain = tf.reduce_sum(signed * (change - before))
            improves = (expected > 0) & (gain >= 0.1 * alpha * expected)
            return improves & (kl <= max_kl) & tf.reduce_all(change[COST] <= most)

        alpha = line_search(variables, step, accepts, TRIES)
        if log_std.trainable:
            log_std.assign(tf.clip_by_value(log_std, *map(math.log, noise.BOUNDS)))
        return {"alpha": alpha, "reward_weight": weights[REWARD], "cost_weight": weights[COST]}

    def _fisher(self, anchor: Anchor, variables: list[Any], settings: Settings) -> Product:
        """Over some of the rollout's states, and those at which a limit of 0 was crossed."""
        stride = max(anchor.action.shape[0] // FISHER_STATES, 1)
        few = [part[::stride] for part in anchor.observation]
        seen = [tf.concat(parts, axis=0) for parts in zip(few, settings["marks"], strict=True)]
        count = few[0].shape[0]
        weight = tf.concat([tf.ones(count) / count, settings["mark_weights"]], axis=0)

        def kl() -> tf.Tensor:
            action, log_std = forward(self.actor, seen), self.log_std_stateless
            shift, growth = (x - tf.stop_gradient(x) for x in (action, log_std))
            return tf.reduce_sum(weight * _kl(shift, anchor.sigma)) + tf.reduce_sum(growth**2)

        return fisher_product(kl, variables, self.config.cg_damping)

    def _predict(self, seen: Any, anchor: Anchor) -> tuple[tf.Tensor, tf.Tensor]:
        """Mean (ΔQ, ΔQc) and KL from π_B, of the actor when it reads π_B's states as `seen`."""
        action, sigma = forward(self.actor, seen), anchor.sigma
        shift, growth = action - anchor.action, self.log_std_stateless - tf.math.log(sigma)
        # J is the noisy policy's. Beside a threshold, Qc's slope at the mean says nothing of it.
        noisy = action + anchor.noise * tf.exp(growth)
        change = self._values(anchor.observation, noisy) - anchor.value
        # What the critics miss counts by how much likelier its action has become.
        z = anchor.noise / sigma
        log_ratio = tf.reduce_sum(z * shift / sigma + (z * z - 1) * growth, axis=1, keepdims=True)
        change += anchor.error * log_ratio
        return tf.reduce_mean(change, axis=0), tf.reduce_mean(_kl(shift, sigma))

    def _merge_observations(
        self, raw: Any, anchor: Anchor, goal: Goal, settings: Settings, rng: Any
    ) -> tuple[float, Any, Any]:
        """New statistics make a new policy. The actor undoes them, or a safe share is merged.

        Gives the share of the rollout, and what `_predict` says of the policy that results.
        """
        normalizer, before = self.normalizer, self._policy_state()
        stepped = latest = self.predict_change(anchor.observation, anchor)
        recipe = self.host_actor.recipe if self.ledger.iterations > SETTLING else None
        if merge_absorbed(normalizer, raw, self.actor, recipe):
            change, kl = self.predict_change(normalizer.scaling(raw), anchor)
            if kl <= 1.1 * stepped[1] + 1e-4:  # readings that were clipped cannot be undone
                return 1.0, change, kl
            self._restore_policy(before)
        most = np.maximum(np.maximum(goal.budget, 0), stepped[0][COST])

        def passes() -> bool:
            nonlocal latest
            latest = change, kl = self.predict_change(normalizer.scaling(raw), anchor)
            return kl <= STATISTICS_KL * settings["max_kl"] and (change[COST] <= most).all()

        share = normalizer.update_observations_if(raw, rng, passes)
        change, kl = latest if share else stepped
        return share, change, kl

    def merge_observations(self, transitions: Transitions) -> None:
        """`update` has done so, under its check."""

    def _values(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        """(Q, *Qc) `[B, 1 + C]`, of the action as the environment feels it."""
        inputs = [*observation, tf.clip_by_value(action, *self.actions.limits)]
        return tf.concat([forward(self.critic, inputs), forward(self.cost_critic, inputs)], axis=1)

    def _critic_variables(self) -> list[Any]:
        return [*self.critic.trainable_variables, *self.cost_critic.trainable_variables]

    def _policy_state(self) -> State:
        weights = Weights([self.actor, self.log_std_stateless]).state()
        return {"weights": weights, "moments": self.normalizer.moments()}

    def _restore_policy(self, state: State) -> None:
        Weights([self.actor, self.log_std_stateless]).restore(state["weights"])
        self.normalizer.restore(self.normalizer.state() | {"obs": state["moments"]})

    def _narrow_noise(self, crossed_with: np.ndarray) -> None:
        if (log_std := self.log_std_stateless).trainable:
            sigma = noise.AFTER_A_CROSSING * np.minimum(np.exp(log_std.numpy()), crossed_with)
            log_std.assign(np.log(np.maximum(sigma, noise.BOUNDS[0])))


def _kl(shift: tf.Tensor, sigma: Any) -> tf.Tensor:
    """‖π − π_B‖² / (2σ²), for each state."""
    return tf.reduce_sum(tf.square(shift / sigma), axis=1) / 2
