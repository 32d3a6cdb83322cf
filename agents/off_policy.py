"""What algorithms that learn from replay share."""

import math
from dataclasses import dataclass
from typing import Any

import agents.backend  # noqa: F401

import numpy as np
import tensorflow as tf

from agents.agent import Agent, Figures, Settings
from agents.compiler.loops import scan
from agents.config import AgentConfig, Scheduled, flag, key, number, whole, with_default
from agents.config.keys import MOST
from agents.experience.replay import Replay, Sample
from agents.experience.transitions import Transitions
from agents.models.networks import NetworkFactory

# Minibatches are gathered on the host; this bounds the bytes that go into one call.
_BYTES_A_CALL = 64e6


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
    normalize_observations: bool = with_default(AgentConfig, "normalize_observations", False)
    normalize_rewards: bool = with_default(AgentConfig, "normalize_rewards", False)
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

    def create(self, networks: NetworkFactory) -> None:
        config, size = self.config, self.actions.action_size
        self.replay = Replay(config.buffer_size, self.observations, size, config.prioritized_replay)
        self.improve = self.program(self._improve)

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

    def update(self, transitions: Transitions, settings: Settings) -> Figures:
        config, replay, rng = self.config, self.replay, self.update_rng()
        replay.add(transitions._replace(action=self.actions.clip(transitions.action)))
        figures: Figures = {"replay_size": len(replay)}
        # A loaded agent is past its warm-up, but its replay is empty.
        if replay.added - transitions.reward.size < config.warmup_steps:
            return figures

        updates = config.block * config.gradient_updates_per_step
        most = _BYTES_A_CALL * replay.capacity / replay.nbytes / config.batchsize
        at_once = max(n for n in range(1, min(updates, max(int(most), 1)) + 1) if updates % n == 0)
        correction = 0.4 + 0.6 * min(self.step / self.planned_steps, 1)
        calls = []
        for _ in range(updates // at_once):
            rows, sample = replay.sample(rng, (at_once, config.batchsize), correction)
            seeds = rng.integers(2**31, size=(at_once, 2), dtype=np.int32)
            errors, each = self.improve(self.normalized(sample), seeds, settings)
            if replay.priorities:
                replay.priorities.update(rows, errors)
            calls.append(each)

        sums = {name: sum(call[name].sum() for call in calls) for name in calls[0]}
        actor_steps = sums.pop("actor_steps", updates)
        for name, total in sums.items():
            count = actor_steps if name.startswith("actor") else updates
            figures[name] = total / count if count else None
        return figures

    def _improve(self, samples: Sample, seeds: tf.Tensor, settings: Settings) -> Any:
        """One update for each of `[updates, B]` samples. Gives each one's errors and figures."""
        self.prepare(settings)

        def one_update(_: Any, index: tf.Tensor) -> Any:
            sample, seed = tf.nest.map_structure(lambda x: tf.gather(x, index), (samples, seeds))
            return (), self.learn_from(sample, seed, settings)

        return scan(one_update, (), seeds.shape[0])[1]
