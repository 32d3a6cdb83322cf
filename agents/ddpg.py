"""Deep deterministic policy gradient (arXiv 1509.02971)."""

if __name__ == "__main__":  # before TensorFlow's import, so that --help is quick
    from agents.cli.train import main

    raise SystemExit(main("ddpg"))

import math
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from agents.agent import Agent, Figures, Settings
from agents.config import (
    AgentConfig,
    LinearSchedule,
    Scheduled,
    choice,
    flag,
    key,
    number,
    whole,
    with_default,
)
from agents.deploy.folder import PathLike
from agents.envs.actions import ActionLayout
from agents.experience.replay import Replay, Sample
from agents.experience.transitions import Exploration, Transitions
from agents.maths.program import scan
from agents.maths.returns import td_target
from agents.models.networks import NetworkFactory, first_copy, forward, regularization
from agents.models.optimizer import adam, descend, follow

# Minibatches are gathered on the host; this bounds the bytes that go into one call.
_BYTES_A_CALL = 64e6
_GAINS = {"hidden_gain": 3**-0.5, "head_gain": 0.01}


@dataclass(frozen=True, kw_only=True)
class DDPGConfig(AgentConfig):
    hidden_sizes: tuple[int, ...] = with_default(AgentConfig, "hidden_sizes", (256, 256))
    activation: str = with_default(AgentConfig, "activation", "relu")
    adam_actor_alpha: Scheduled = with_default(AgentConfig, "adam_actor_alpha", 1e-4)
    adam_critic_alpha: Scheduled = with_default(AgentConfig, "adam_critic_alpha", 1e-3)
    actor_regloss_factor: float = with_default(AgentConfig, "actor_regloss_factor", 0.0)
    critic_regloss_factor: float = with_default(AgentConfig, "critic_regloss_factor", 0.0)
    clip_policy_gradient_norm: float | None = with_default(
        AgentConfig, "clip_policy_gradient_norm", None
    )
    normalize_observations: bool = with_default(AgentConfig, "normalize_observations", False)
    normalize_rewards: bool = with_default(AgentConfig, "normalize_rewards", False)
    eval_interval: int | None = with_default(AgentConfig, "eval_interval", 5000)
    model_save_interval: int | None = with_default(AgentConfig, "model_save_interval", 100_000)

    batchsize: int = key(256, whole(1), "Transitions in a minibatch.")
    tau: float = key(0.005, number(0, 1, above=True), "The rate at which the targets follow.")
    buffer_size: int = key(1_000_000, whole(1), "Transitions in replay.")
    warmup_steps: int = key(1000, whole(), "Uniform random steps before learning, in whole blocks.")
    transitions_per_step: int = key(1, whole(1), "Transitions collected in one learning step.")
    gradient_updates_per_step: int = key(1, whole(1), "Updates in one learning step.")
    block_steps: int = key(
        50, whole(1), "Learning steps an iteration: first all acting, then all updates."
    )
    noise: str = key("ou", choice("ou", "gaussian"), "Ornstein-Uhlenbeck or independent noise.")
    noise_sigma: Scheduled = key(
        LinearSchedule(0.2, 0.1, 100_000), number(0), "The noise's scale.", scheduled=True
    )
    noise_theta: float = key(0.15, number(0, 1), "The share of OU noise that fades in a step.")
    prioritized_replay: bool = key(False, flag, "Replay transitions with large errors more often.")
    critic_layer_norm: bool = key(False, flag, "Normalise the default critic's hidden layers.")

    @property
    def block(self) -> int:
        """`block_steps`, raised until its transitions divide evenly among the environments."""
        unit = self.num_envs // math.gcd(self.num_envs, self.transitions_per_step)
        return math.ceil(self.block_steps / unit) * unit

    @property
    def steps_per_env(self) -> int:
        return self.block * self.transitions_per_step // self.num_envs


class DDPGAgent(Agent):
    algorithm = "ddpg"
    Config = DDPGConfig
    config: DDPGConfig
    critic_copies = 1

    @classmethod
    def check_actions(cls, actions: ActionLayout) -> None:
        actions.require_bounded_box(cls.__name__)

    def create(self, networks: NetworkFactory) -> None:
        config, size = self.config, self.actions.action_size
        self.replay = Replay(config.buffer_size, self.observations, size, config.prioritized_replay)
        self.actor, self.target_actor = (networks.bounded_actor(size, **_GAINS) for _ in range(2))
        options = {**_GAINS, "layer_norm": config.critic_layer_norm}
        self.critic, self.target_critic = (
            networks.action_critic(size, self.critic_copies, **options) for _ in range(2)
        )
        self._judge = first_copy(self.critic) if self.critic_copies > 1 else self.critic
        self._move_targets(1.0)
        # Only a record of the noise's scale, for logstd.npy.
        self.log_std_stateless = self.add_weight((1,), "zeros", trainable=False, name="log_std")
        self._record_noise(config.settings_at(0))
        self.actor_optimizer = adam(self.actor.trainable_variables, config.adam_actor_epsilon)
        self.critic_optimizer = adam(self.critic.trainable_variables, config.adam_critic_epsilon)
        self.improve = self.program(self._improve)

    def load_model(self, path: PathLike) -> None:
        super().load_model(path)
        self._move_targets(1.0)

    def exploration(self, settings: Settings) -> Exploration:
        config = self.config
        return Exploration(
            std=settings["noise_sigma"],
            memory=1 - config.noise_theta if config.noise == "ou" else 0.0,
            uniform=self.step < config.warmup_steps,
        )

    def update(self, transitions: Transitions, settings: Settings) -> Figures:
        config, replay, rng = self.config, self.replay, self.update_rng()
        replay.add(transitions._replace(action=self.actions.clip(transitions.action)))
        self._record_noise(settings)
        figures = {"noise_sigma": settings["noise_sigma"], "replay_size": len(replay)}
        if self.step < config.warmup_steps:
            return figures

        updates = config.block * config.gradient_updates_per_step
        most = _BYTES_A_CALL * replay.capacity / replay.nbytes / config.batchsize
        at_once = max(n for n in range(1, updates + 1) if updates % n == 0 and n <= max(most, 1))
        correction = 0.4 + 0.6 * min(self.step / config.total_steps, 1)
        calls = []
        for _ in range(updates // at_once):
            rows, sample = replay.sample(rng, (at_once, config.batchsize), correction)
            seeds = rng.integers(2**31, size=(at_once, 2), dtype=np.int32)
            errors, each = self.improve(self.normalized(sample), seeds, settings)
            if replay.priorities:
                replay.priorities.update(rows, errors)
            calls.append(each)

        sums = {name: sum(call[name].sum() for call in calls) for name in calls[0]}
        actor_steps = sums.pop("actor_steps")
        for name, total in sums.items():
            count = actor_steps if name.startswith("actor") else updates
            figures[name] = total / count if count else None
        return figures | {
            "optimizer/actor_lr": settings["adam_actor_alpha"],
            "optimizer/critic_lr": settings["adam_critic_alpha"],
        }

    def _improve(self, samples: Sample, seeds: tf.Tensor, settings: Settings) -> Any:
        """One update for each of `[updates, B]` samples. Gives each one's errors and figures."""
        self.actor_optimizer.learning_rate.assign(settings["adam_actor_alpha"])
        self.critic_optimizer.learning_rate.assign(settings["adam_critic_alpha"])

        def one_update(_: Any, index: tf.Tensor) -> Any:
            sample, seed = tf.nest.map_structure(lambda x: tf.gather(x, index), (samples, seeds))
            errors, figures = self._fit_critic(sample, seed)
            return (), (errors, figures | self.improve_actor(sample.observation))

        return scan(one_update, (), seeds.shape[0])[1]

    def target_action(self, next_observation: Any, seed: tf.Tensor) -> tf.Tensor:
        return forward(self.target_actor, next_observation)

    def _fit_critic(self, sample: Sample, seed: tf.Tensor) -> tuple[tf.Tensor, Figures]:
        """Descend ½ mean(w (y − Q)²), with y = r + γ (1 − terminated) Q′(s′, π′(s′))."""
        config = self.config
        next_action = self.target_action(sample.next_observation, seed)
        next_values = forward(self.target_critic, [*sample.next_observation, next_action])
        next_value = tf.reduce_min(next_values, axis=1)  # over the critic's copies
        target = td_target(sample.reward, next_value, sample.terminated, config.gamma)
        with tf.GradientTape() as tape:
            values = forward(self.critic, [*sample.observation, sample.action])
            errors = target[:, None] - values
            fit_loss = 0.5 * tf.reduce_mean(sample.weight * tf.reduce_sum(errors * errors, axis=1))
            reg_loss = regularization(self.critic, config.critic_regloss_factor)
            loss = fit_loss + reg_loss
        _step(self.critic_optimizer, tape, loss, self.critic, config.clip_critic_gradient_norm)
        return tf.reduce_mean(tf.abs(errors), axis=1), {
            "critic_losses/total_loss": loss,
            "critic_losses/value_loss": fit_loss,
            "critic_losses/reg_loss": reg_loss,
            "mean_q": tf.reduce_mean(values),
            "mean_target": tf.reduce_mean(target),
        }

    def improve_actor(self, observation: Any) -> Figures:
        """Ascend Q(s, π(s)), and let the targets follow."""
        config = self.config
        with tf.GradientTape() as tape:
            action = forward(self.actor, observation)
            reg_loss = regularization(self.actor, config.actor_regloss_factor)
            loss = reg_loss - tf.reduce_mean(forward(self._judge, [*observation, action]))
        _step(self.actor_optimizer, tape, loss, self.actor, config.clip_policy_gradient_norm)
        self._move_targets(config.tau)
        return {
            "actor_losses/total_loss": loss,
            "actor_losses/reg_loss": reg_loss,
            "actor_steps": tf.constant(1.0),
        }

    def _move_targets(self, rate: float) -> None:
        follow(self.target_actor, self.actor, rate)
        follow(self.target_critic, self.critic, rate)

    def _record_noise(self, settings: Settings) -> None:
        self.log_std_stateless.assign([math.log(max(settings["noise_sigma"], 1e-12))])


def _step(optimizer: Any, tape: Any, loss: tf.Tensor, of: keras.Model, max_norm: Any) -> None:
    variables = of.trainable_variables
    descend(optimizer, tape.gradient(loss, variables), variables, max_norm)
