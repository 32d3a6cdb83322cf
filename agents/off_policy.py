"""What algorithms that learn from replay share."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import agents.backend  # noqa: F401

import keras
import numpy as np
import tensorflow as tf

from agents.agent import Agent, Figures, Settings
from agents.collect.transitions import Transitions
from agents.compiler.loops import scan
from agents.compiler.sharing import runtime_constant
from agents.config import (
    AgentConfig,
    LinearSchedule,
    Scheduled,
    flag,
    key,
    number,
    whole,
    with_default,
)
from agents.config.keys import MOST
from agents.envs.goals import Goals
from agents.imitation.cloning import Cloning
from agents.maths.returns import td_target
from agents.models.networks import NetworkFactory, forward, regularization
from agents.models.optimizer import follow, minimize
from agents.replay.kept_replay import KeptReplay
from agents.replay.sampler import Hindsight, Sampler
from agents.replay.store import Replay, Sample

# Minibatches are gathered on the host; this bounds the bytes that go into one call.
_BYTES_A_CALL = 64e6
# Of the first weights of the default networks. SAC learns faster from larger ones.
GAINS = {"hidden_gain": 3**-0.5, "head_gain": 0.01}
# The clone trails the actor at this rate. One that stood still would first hold the actor back,
# and then, as its pull ends, let it leap to actions that the critic has never seen.
CLONE_TRAIL = 5e-4


@dataclass(frozen=True, kw_only=True)
class OffPolicyConfig(AgentConfig):
    hidden_sizes: tuple[int, ...] = with_default(AgentConfig, "hidden_sizes", (256, 256))
    activation: str = with_default(AgentConfig, "activation", "relu")
    adam_actor_alpha: Scheduled = with_default(AgentConfig, "adam_actor_alpha", 1e-4)
    adam_critic_alpha: Scheduled = with_default(AgentConfig, "adam_critic_alpha", 1e-3)
    actor_regloss_factor: float = with_default(AgentConfig, "actor_regloss_factor", 0.0)
    critic_regloss_factor: float = with_default(AgentConfig, "critic_regloss_factor", 0.0)
    clip_policy_gradient_norm: float | None = with_default(
        AgentConfig, "clip_policy_gradient_norm", None
    )
    eval_interval: int | None = with_default(AgentConfig, "eval_interval", 5000)
    model_save_interval: int | None = with_default(AgentConfig, "model_save_interval", 100_000)

    batchsize: int = key(256, whole(1), "Transitions in a minibatch.")
    tau: float = key(0.005, number(0, 1, above=True), "The rate at which the targets follow.")
    buffer_size: int = key(1_000_000, whole(1), "Transitions in replay.")
    warmup_steps: int = key(1000, whole(), "Uniform random steps before learning, in whole blocks.")
    transitions_per_step: int = key(
        1, whole(1, MOST), "Transitions collected in one learning step."
    )
    gradient_updates_per_step: int = key(1, whole(1, MOST), "Updates in one learning step.")
    block_steps: int = key(
        50, whole(1, MOST), "Learning steps an iteration: first all acting, then all updates."
    )
    prioritized_replay: bool = key(False, flag, "Replay transitions with large errors more often.")
    n_step: int = key(1, whole(1, 1000), "The steps of real rewards before a target bootstraps.")
    hindsight: bool = key(False, flag, "Replay steps as if for goals that they went on to achieve.")

    demonstration_share: float = key(
        0.25, number(0, 0.9), "The share of a minibatch that is demonstrations."
    )
    imitation_factor: Scheduled = key(
        LinearSchedule(1, 0, 100_000),
        number(0),
        "How firmly the policy is held to the clone.",
        scheduled=True,
    )

    has_replay = True
    # A fitted critic overrates all that was never shown, and targets of one step are slow to
    # correct it (arXiv 1707.08817).
    clone_defaults = {"n_step": 3}

    @property
    def block(self) -> int:
        """`block_steps`, raised until its transitions divide evenly among the environments."""
        unit = self.num_envs // math.gcd(self.num_envs, self.transitions_per_step)
        return math.ceil(self.block_steps / unit) * unit

    @property
    def steps_per_env(self) -> int:
        return self.block * self.transitions_per_step // self.num_envs

    def memory_needs(self, row_bytes: int) -> dict[str, int]:
        updates = self.block * self.gradient_updates_per_step
        return {
            "block_steps or transitions_per_step": self.steps_per_env * self.num_envs * row_bytes,
            "batchsize": self.batchsize * (row_bytes + 4 * sum(self.hidden_sizes)),
            "gradient_updates_per_step": 32 * updates,
        }


class OffPolicyAgent(Agent):
    """An algorithm extends `create`, and supplies `exploration`, `prepare` and `learn_from`."""

    config: OffPolicyConfig
    actor_optimizer: keras.optimizers.Optimizer
    critic_optimizer: keras.optimizers.Optimizer
    clone: keras.Model | None = None  # with demonstrations: what the actor is pulled to
    kept: KeptReplay | None = None

    def create(self, networks: NetworkFactory) -> None:
        config, setup = self.config, self._setup
        replay = functools.partial(
            Replay,
            layout=self.observations,
            action_size=self.actions.action_size,
            mask_size=self.actions.mask_size * bool(self.source.action_mask),
            stack=setup.stacked_frames,
        )
        self.replay = replay(config.buffer_size, prioritized=config.prioritized_replay)
        if config.demonstrations is not None:
            self.kept, self.clone = KeptReplay(replay), self.new_actor(networks)
            self.imitation_factor = self.add_weight((), "zeros", trainable=False)
        self._hindsight = None
        if config.hindsight:
            with self.source.make() as env:
                self._hindsight = Hindsight(Goals(env, self.observations), config.reward_transform)
        self.improve = self.program(self._improve)

    def new_actor(self, networks: NetworkFactory) -> keras.Model | None:
        """Another network like the actor. Without one, nothing holds the policy to its clone."""
        return None

    def after_cloning(self, cloning: Cloning) -> None:
        assert self.kept is not None
        self.kept.fill(list(cloning.shown.transitions()))
        if self.clone is not None:
            follow(self.clone, self.actor, 1.0)

    def pull_to_clone(self, action: tf.Tensor, cloned: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
        """A critic knows little of actions that were never shown, and would lead the actor astray.

        The pull is in the critic's own unit (arXiv 2106.06860).
        """
        size = tf.stop_gradient(tf.reduce_mean(tf.abs(value)))
        return self.imitation_factor * size * tf.reduce_mean(tf.square(action - cloned))

    def step_actor(self, tape: tf.GradientTape, loss: tf.Tensor) -> None:
        minimize(
            self.actor_optimizer, tape, loss, self.actor, self.config.clip_policy_gradient_norm
        )
        if self.clone is not None:
            follow(self.clone, self.actor, CLONE_TRAIL)

    def prepare(self, settings: Settings) -> None:
        """Set the learning rates, in the graph, before a block of updates."""
        raise NotImplementedError

    def learn_from(
        self, sample: Sample, seed: tf.Tensor, settings: Settings
    ) -> tuple[Any, Figures]:
        """One update on a minibatch. Gives each row's absolute error, and figures.

        If the figures have `actor_steps`, those named `actor...` are averaged over that many.
        """
        raise NotImplementedError

    @property
    def is_warming_up(self) -> bool:
        return self.step < self.config.warmup_steps

    @property
    def acts_uniformly(self) -> bool:
        """A clone fills replay with its own steps."""
        return self.is_warming_up and self.config.demonstrations is None

    def td_target(self, sample: Sample, next_value: tf.Tensor) -> tf.Tensor:
        """r + γ (1 − terminated) V(s′), where a row of k steps has their sum as r, and γ^k."""
        is_one_step = isinstance(sample.discount, tuple)
        discount = runtime_constant(self.config.gamma) if is_one_step else sample.discount
        return td_target(sample.reward, next_value, sample.terminated, discount)

    def fit_critic(self, sample: Sample, target: tf.Tensor) -> tuple[tf.Tensor, Figures]:
        """Descend ½ mean(w (y − Q(s, a))²) for each copy in a critic of actions."""
        config = self.config
        with tf.GradientTape() as tape:
            values = forward(self.critic, [*sample.observation, sample.action])
            errors = target[:, None] - values
            fit_loss = 0.5 * tf.reduce_mean(sample.weight * tf.reduce_sum(errors * errors, axis=1))
            reg_loss = regularization(self.critic, config.critic_regloss_factor)
            loss = fit_loss + reg_loss
        minimize(self.critic_optimizer, tape, loss, self.critic, config.clip_critic_gradient_norm)
        return tf.reduce_mean(tf.abs(errors), axis=1), {
            "critic_losses/total_loss": loss,
            "critic_losses/value_loss": fit_loss,
            "critic_losses/reg_loss": reg_loss,
            "mean_q": tf.reduce_mean(values),
            "mean_target": tf.reduce_mean(target),
        }

    def rates(self, settings: Settings, *roles: str) -> Figures:
        """The learning rates, for the logs."""
        roles = () if self.is_warming_up else roles
        return {f"optimizer/{role}_lr": settings[f"adam_{role}_alpha"] for role in roles}

    def closing_remarks(self) -> list[str]:
        if self._learns_from_latest(self.config.steps_per_env * self.config.num_envs):
            return []
        return [f"Nothing was learned, since warmup_steps is {self.config.warmup_steps:,}."]

    def update(self, transitions: Transitions, settings: Settings) -> Figures:
        config, replay, rng = self.config, self.replay, self.update_rng()
        replay.add(transitions._replace(action=self.actions.clip(transitions.action)))
        figures: Figures = {
            "replay_size": len(replay) + (len(self.kept.replay) if self.kept else 0)
        }
        if self._hindsight:
            self._tell_goals(attributes := config.attributes_at(self.step))
            if attributes == config.attributes_at(0):  # else open episodes have older values
                self._hindsight.check(transitions)
        if not self._learns_from_latest(transitions.reward.size):
            if config.demonstrations is None:
                return figures
            # The critic finds out what the clone's noise does, before the actor relies on it.
            settings = settings | {"adam_actor_alpha": 0.0}

        updates = config.block * config.gradient_updates_per_step
        most = _BYTES_A_CALL / replay.sample_bytes / config.batchsize
        at_once = max(n for n in range(1, min(updates, max(int(most), 1)) + 1) if updates % n == 0)
        correction = 0.4 + 0.6 * min(self.step / config.run_length, 1)
        scale, calls = self.normalizer.scaling, []
        sampler = Sampler(
            replay, config.n_step, config.gamma, self._hindsight, self.normalizer.scale_rewards
        )
        shown = (
            int(config.demonstration_share * config.batchsize)
            if self.kept and self.kept.replay
            else 0
        )
        for _ in range(updates // at_once):
            rows, sample = sampler.sample(rng, (at_once, config.batchsize - shown), correction)
            if self.kept and shown:
                more = replace(sampler, replay=self.kept.replay).sample(rng, (at_once, shown))[1]
                sample = tf.nest.map_structure(lambda *x: np.concatenate(x, axis=1), sample, more)
            seeds = rng.integers(2**31, size=(at_once, 2), dtype=np.int32)
            sample = sample._replace(
                observation=scale(sample.observation),
                next_observation=scale(sample.next_observation),
            )
            errors, each = self.improve(sample, seeds, settings)
            if replay.priorities:
                replay.priorities.update(rows, errors[:, : rows.shape[1]])
            calls.append(each)

        sums = {name: sum(call[name].sum() for call in calls) for name in calls[0]}
        actor_steps = sums.pop("actor_steps", updates)
        for name, total in sums.items():
            count = actor_steps if name.startswith("actor") else updates
            figures[name] = total / count if count else None
        return figures

    def merge_moments(self, transitions: Transitions) -> None:
        if self._hindsight and self.normalizer.norm_obs:
            transitions = transitions._replace(observation=self._hindsight.as_replayed(transitions))
        super().merge_moments(transitions)

    def call_envs(self, name: str, *arguments: Any, **keywords: Any) -> list[Any]:
        answers = super().call_envs(name, *arguments, **keywords)
        if name == "set_wrapper_attr" and len(arguments) == 2:
            self._tell_goals({arguments[0]: arguments[1]})
        return answers

    def _learns_from_latest(self, count: int) -> bool:
        """By the replay, since a loaded agent is past its warm-up while its replay is empty."""
        return self.replay.added - count >= self.config.warmup_steps

    def _tell_goals(self, attributes: dict[str, Any]) -> None:
        """An environment object has them already."""
        if self._hindsight and (self._hindsight.goals.is_own_copy or not self.source.is_object):
            self._hindsight.goals.follow(attributes)

    def _improve(self, samples: Sample, seeds: tf.Tensor, settings: Settings) -> Any:
        """One update for each of `[updates, B]` samples. Gives each one's errors and figures."""
        self.prepare(settings)
        if self.clone is not None:
            self.imitation_factor.assign(settings["imitation_factor"])

        def one_update(_: Any, index: tf.Tensor) -> Any:
            sample, seed = tf.nest.map_structure(lambda x: tf.gather(x, index), (samples, seeds))
            return (), self.learn_from(sample, seed, settings)

        return scan(one_update, (), seeds.shape[0])[1]
