"""Twin delayed DDPG (arXiv 1802.09477)."""

if __name__ == "__main__":  # before TensorFlow's import, so that --help is quick
    from agents.cli.train import main

    raise SystemExit(main("td3"))

from dataclasses import dataclass
from typing import Any

import agents.backend  # noqa: F401

import tensorflow as tf

from agents.compiler.loops import only_if
from agents.config import key, number, whole, with_default
from agents.config.keys import MOST
from agents.ddpg import DDPGAgent, DDPGConfig
from agents.learner import Figures


@dataclass(frozen=True, kw_only=True)
class TD3Config(DDPGConfig):
    tau: float = with_default(DDPGConfig, "tau", 0.02)  # its targets move half as often
    target_noise: float = key(0.2, number(0), "The scale of the noise on the target action.")
    target_noise_clip: float = key(0.5, number(0), "The bound on that noise.")
    policy_delay: int = key(
        2, whole(1, MOST), "Critic updates for each one of the actor and targets."
    )


class TD3Agent(DDPGAgent):
    algorithm = "td3"
    Config = TD3Config
    config: TD3Config
    critic_copies = 2  # the target takes the lesser of their values

    def target_action(self, next_observation: Any, seed: tf.Tensor) -> tf.Tensor:
        """Noise keeps the actor from exploiting a narrow peak of the critic."""
        action, bound = super().target_action(next_observation, seed), self.config.target_noise_clip
        noise = self.config.target_noise * tf.random.stateless_normal(action.shape, seed)
        return tf.clip_by_value(action + tf.clip_by_value(noise, -bound, bound), -1, 1)

    def improve_actor(self, observation: Any) -> Figures:
        """The actor and the targets wait while the critics settle."""
        improve = super().improve_actor
        is_due = tf.equal(self.critic_optimizer.iterations % self.config.policy_delay, 0)
        return only_if(is_due, lambda: improve(observation))
