"""What algorithms that learn from replay share."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import agents.backend  # noqa: F401

import keras
import numpy as np
import tensorflow as tf

from agents.agent import Agent
from agents.collect.setup import EnvSetup
from agents.collect.transitions import Transitions
from agents.compiler.loops import scan
from agents.compiler.sharing import runtime_constant
from agents.config import (
    AgentConfig,
    LinearSchedule,
    Scheduled,
    defaults,
    flag,
    key,
    number,
    whole,
    with_default,
)
from agents.config.keys import MOST
from agents.envs.goals import Goals
from agents.errors import RunError, UsageError
from agents.imitation.losses import margin_to_clone
from agents.learner import Figures, Origin, Settings
from agents.maths.returns import td_target
from agents.models.networks import NetworkFactory, forward, regularization
from agents.models.optimizer import follow, minimize
from agents.replay.hindsight import Hindsight
from agents.replay.kept_replay import KeptReplay
from agents.replay.sampler import Sampler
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
    hidden_sizes: tuple[int, ...] = with_default(AgentConfig, "hidden_sizes", (128, 128))
    activation: str = with_default(AgentConfig, "activation", "relu")
    actor_regloss_factor: float = with_default(AgentConfig, "actor_regloss_factor", 0.0)
    critic_regloss_factor: float = with_default(AgentConfig, "critic_regloss_factor", 0.0)
    clip_policy_gradient_norm: float | None = with_default(
        AgentConfig, "clip_policy_gradient_norm", None
    )
    eval_interval: int | None = with_default(AgentConfig, "eval_interval", 5000)
    model_save_interval: int | None = with_default(AgentConfig, "model_save_interval", 100_000)

    batchsize: int = key(128, whole(1), "Transitions in a minibatch.")
    tau: float = key(0.02, number(0, 1, above=True), "The rate at which the targets follow.")
    buffer_size: int = key(1_000_000, whole(1), "Transitions in replay.")
    warmup_steps: int = key(1000, whole(), "Uniform random steps before learning, in whole blocks.")
    transitions_per_step: int = key(
        1, whole(1, MOST), "Transitions collected in one learning step."
    )
    gradient_updates_per_step: int = key(1, whole(1, MOST), "Updates in one learning step.")
    block_steps: int = key(
        50, whole(1, MOST), "Learning steps an iteration: first all acting, then all updates."
    )
    exploration_repeat: int = key(
        1, whole(1, 1000), "How many steps a draw of noise, or a random action, lasts."
    )
    prioritized_replay: bool = key(False, flag, "Replay transitions with large errors more often.")
    n_step: int = key(3, whole(1, 1000), "The steps of real rewards before a target bootstraps.")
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
    by_task = defaults.OFF_POLICY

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
    critic_takes_action = True
    actor_optimizer: keras.optimizers.Optimizer
    critic_optimizer: keras.optimizers.Optimizer
    clone: keras.Model | None = None  # with demonstrations: what the actor is pulled to
    kept: KeptReplay | None = None
    hindsight: Hindsight | None = None

    def create(self, networks: NetworkFactory) -> None:
        if self.config.demonstrations is not None:
            self.clone = self.new_actor(networks)
            self.imitation_factor = self.add_weight((), "zeros", trainable=False)
        self.is_untrained = self.config.demonstrations is None
        # Only a record of the noise's scale.
        shape = (int(self.actions.is_continuous),)
        self.log_std_stateless = self.add_weight(shape, "zeros", trainable=False, name="log_std")

    def new_actor(self, networks: NetworkFactory) -> keras.Model | None:
        """Another network like the actor. Without one, nothing holds the policy to its clone."""
        return None

    def targets(self) -> list[tuple[keras.Model, keras.Model]]:
        """Each target network, and the one that it follows."""
        return []

    def move_targets(self, rate: float, when: Any = None) -> None:
        for target, source in self.targets():
            follow(target, source, rate, when)

    def equip(self, setup: EnvSetup) -> EnvSetup:
        config, read = self.config, tuple[str, ...]()
        if config.hindsight:
            with setup.source.make() as env:
                self.hindsight = Hindsight(Goals(env, self.observations), config.learned_reward)
            if (read := self.hindsight.goals.info_names) and config.demonstrations is not None:
                raise UsageError(
                    f"compute_reward reads info[{read[0]!r}], which demonstrations do not hold. "
                    "Leave out hindsight or demonstrations."
                )
        replay = functools.partial(
            Replay,
            layout=self.observations,
            action_size=self.actions.action_size,
            mask_size=self.actions.mask_size if self.task.is_masked else 0,
            stack=setup.stacked_frames,
            extras={"info": len(read)} if read else {},
        )
        self.replay = replay(config.buffer_size, prioritized=config.prioritized_replay)
        if config.demonstrations is not None:
            self.kept = KeptReplay(replay)
        self._record_noise(config.settings_at(0))
        self.improve = self.program(self._improve)  # how it compiles depends on the networks
        return replace(setup, info_extras=read)

    def weights_replaced(self, origin: Origin) -> None:
        self.is_untrained = False
        self.move_targets(1.0)
        if self.kept and origin.demonstrations is not None:
            self.kept.fill(origin.demonstrations)
            if self.clone is not None:
                follow(self.clone, self.actor, 1.0)

    def descend_actor(self, observation: Any, objective: Callable[[tf.Tensor], Any]) -> Figures:
        """One step down the loss of `objective(scores) -> (loss, Q)`."""
        with tf.GradientTape() as tape:
            loss, value = objective(scores := forward(self.actor, observation))
            reg_loss = regularization(self.actor, self.config.actor_regloss_factor)
            loss += reg_loss
            if self.clone is not None:
                # Without noise. A pull on that would fight SAC's α, which would grow without end.
                choose, cloned = self.actions.choose_in_graph, forward(self.clone, observation)
                loss += self.pull_to_clone(choose(scores), choose(cloned), value)
        self.step_actor(tape, loss)
        return {
            "actor_losses/total_loss": loss,
            "actor_losses/reg_loss": reg_loss,
            "actor_steps": tf.constant(1.0),
        }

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
        """A policy that was loaded or cloned fills replay with its own steps."""
        return self.is_warming_up and self.is_untrained

    def td_target(self, sample: Sample, next_value: tf.Tensor) -> tf.Tensor:
        """r + γ (1 − terminated) V(s′), where a row of k steps has their sum as r, and γ^k."""
        is_one_step = isinstance(sample.discount, tuple)
        discount = runtime_constant(self.config.gamma) if is_one_step else sample.discount
        return td_target(sample.reward, next_value, sample.terminated, discount)

    def fit_critic(self, sample: Sample, target: tf.Tensor) -> tuple[tf.Tensor, Figures]:
        """Descend ½ mean(w (y − Q(s, a))²) for each copy in a critic of actions."""
        inputs = [*sample.observation, sample.action]
        return self.descend_critic(sample, lambda: (forward(self.critic, inputs), target))

    def critic_loss(self, errors: tf.Tensor) -> tf.Tensor:
        """`[B]`, from y − Q `[B, copies]`."""
        return 0.5 * tf.reduce_sum(errors * errors, 1)

    def descend_critic(
        self, sample: Sample, judge: Callable[[], tuple[tf.Tensor, tf.Tensor]]
    ) -> tuple[tf.Tensor, Figures]:
        """One step towards the targets of `judge() -> (Q [B, copies], y)`. Gives rows' errors."""
        config = self.config
        with tf.GradientTape() as tape:
            values, target = judge()
            errors = target[:, None] - values
            fit_loss = tf.reduce_mean(sample.weight * self.critic_loss(errors))
            reg_loss = regularization(self.critic, config.critic_regloss_factor)
            loss = fit_loss + reg_loss
            if self.clone is not None and self.critic is self.actor:
                loss += self.imitation_factor * margin_to_clone(self, sample)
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
        figures: Figures = {"replay_size": len(replay) + len(self.kept.replay if self.kept else ())}
        self._record_noise(settings)
        is_due = self._learns_from_latest(int(transitions.is_step.sum()))
        if self.hindsight:
            self._tell_goals(attributes := config.attributes_at(self.step))
            # Open episodes may have older values of the attributes.
            is_paid_as_now = attributes == config.attributes_at(0)
            self.hindsight.check(transitions, is_paid_as_now, is_thorough=not is_due)
        if is_due and not len(replay):
            raise RunError("No step has a mask for the observation that it led to. Give one.")
        if not is_due:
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
            replay, config.n_step, config.gamma, self.hindsight, self.normalizer.scale_rewards
        )
        share = config.demonstration_share if self.kept and self.kept.replay else 0
        shown = int(share * config.batchsize)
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

    def merge_observations(self, transitions: Transitions) -> None:
        if self.hindsight and self.normalizer.norm_obs:
            transitions = transitions._replace(observation=self.hindsight.as_replayed(transitions))
        super().merge_observations(transitions)

    def call_envs(self, name: str, *arguments: Any, **keywords: Any) -> list[Any]:
        answers = super().call_envs(name, *arguments, **keywords)
        if name == "set_wrapper_attr" and len(arguments) == 2:
            self._tell_goals({arguments[0]: arguments[1]})
        return answers

    def _learns_from_latest(self, count: int) -> bool:
        """By the replay, since a loaded agent is past its warm-up while its replay is empty."""
        return self.replay.steps - count >= self.config.warmup_steps

    def _record_noise(self, settings: Settings) -> None:
        if self.actions.is_continuous:
            scale = np.mean(self.exploration(settings).scale)
            self.log_std_stateless.assign([math.log(max(scale, 1e-12))])

    def _tell_goals(self, attributes: dict[str, Any]) -> None:
        """An environment object has them already."""
        if self.hindsight and (self.hindsight.goals.is_own_copy or not self.source.is_object):
            self.hindsight.goals.follow(attributes)

    def _improve(self, samples: Sample, seeds: tf.Tensor, settings: Settings) -> Any:
        """One update for each of `[updates, B]` samples. Gives each one's errors and figures."""
        self.prepare(settings)
        if self.clone is not None:
            self.imitation_factor.assign(settings["imitation_factor"])

        def one_update(_: Any, index: tf.Tensor) -> Any:
            sample, seed = tf.nest.map_structure(lambda x: tf.gather(x, index), (samples, seeds))
            return (), self.learn_from(sample, seed, settings)

        return scan(one_update, (), seeds.shape[0])[1]
