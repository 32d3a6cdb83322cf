"""An actor that acts as its source does, and a critic that knows what that is worth."""

import itertools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from agents.acting.controller import Controller
from agents.collect.transitions import Transitions, combined
from agents.envs.source import EnvSource
from agents.imitation.checking import check_steps_fit, checked
from agents.imitation.episodes import discounted_returns, for_replay
from agents.imitation.fitting import Fit, held_out
from agents.imitation.limiting import limited_driver
from agents.imitation.recording import Driver, record_episodes
from agents.learner import Examples, Learner, Origin
from agents.models.networks import forward
from agents.system.seeding import Stream, generator

# Of the noise with which a clone explores, where the bounds are ±1.
CLONE_STD = 0.3
ROUNDS = 3  # in which the clone acts, and the controller says what it should have done
_REACH = 0.99  # a tanh comes to its bounds only with weights that would never move again
_UNROLLED = 256


class Cloning:
    """`shown` has all that it has learned from."""

    shown: Transitions

    def __init__(self, learner: Learner, source: EnvSource) -> None:
        self._learner, self._source, self._config = learner, source, learner.config
        self._rng = generator(learner.config.seed, Stream.WEIGHTS, 1)
        self._has_images = bool(learner.observations.images)
        actor, length = learner.actor.trainable_variables, getattr(self._config, "piece_length", 1)
        self._actor = Fit(actor, learner.imitation_loss, learner.program, self._has_images, length)
        recurrent: Any = learner.recurrent
        self._unroll = learner.program(lambda *piece: recurrent.unroll(*piece, _UNROLLED)[1])

    def clone(self, teacher: Controller | Transitions) -> Origin:
        """The actor, then the critic. The statistics then stay, or they would shift under both."""
        learner, steps = self._learner, self._config.demonstration_steps
        if isinstance(teacher, Controller) or np.isnan(teacher.reward).any():
            sizes = (learner.observations, learner.actions.action_size)
            check_steps_fit(steps, *sizes, "Lower demonstration_steps.")
        if isinstance(teacher, Controller):  # DAgger (arXiv 1011.0686)
            self.learn(self.ask(teacher, steps - steps // 2))
            for _ in range(ROUNDS):
                self.learn(self.ask(teacher, max(steps // 2 // ROUNDS, 1), self._clone_drives()))
        else:
            self.learn(teacher)
            if np.isnan(teacher.reward).any():  # so the clone has to find out what it earns
                itself = Controller(learner.policy(), learner.actions.space)
                self.learn(self.ask(itself, steps, self._clone_drives()))
        learner.normalizer.hold_observations()
        self._fit_critic()
        return Origin(None, for_replay(self.shown), float(np.nanmean(np.abs(self._values))))

    def ask(self, controller: Controller, steps: int, driver: Driver | None = None) -> Transitions:
        """What the controller does, in the states that it or the driver reaches."""
        seeds = (int(self._rng.integers(2**31)) for _ in itertools.count())
        source, task = self._source, self._learner.task
        cap = self._config.settings_at(0).get("clip_eplength", math.inf)
        driver = limited_driver(self._learner.describe_policy(), driver)
        with source.make() as env:
            source.as_batch(env, task).set_attributes(self._config.attributes_at(0))
            recording = record_episodes(controller, source, env, seeds, cap, steps, driver)
        return checked(recording, task, "The controller's episodes", is_labelled=bool(driver))

    def learn(self, new: Transitions) -> None:
        """Take these into the statistics, and fit the actor to them and to all before them."""
        config, normalizer = self._config, self._learner.normalizer
        if (learned := config.learned_reward) and np.isfinite(new.reward).all():
            rewards = list(map(learned, new.reward.tolist()))
            new = new._replace(reward=np.array(rewards, float))
        if not config.bootstrap_truncated:
            new = new._replace(terminated=new.ended)
        normalizer.update_observations(new.observation)
        if np.isfinite(new.reward).all():
            reward, ended, terminated = (
                x[:, None] for x in (new.reward, new.ended, new.terminated)
            )
            normalizer.update_returns(reward, ended, np.zeros(1), terminated=terminated)
        shown = combined(np.concatenate, [self.shown, new]) if hasattr(self, "shown") else new
        self.shown, reward = shown, normalizer.scale_rewards(shown.reward, shown.terminated)
        self._values = discounted_returns(shown, reward, config.gamma)
        self._labels = shown.extras["label"].copy()
        if (actions := self._learner.actions).is_bounded:
            low, high = (side[columns := actions.continuous_actions] for side in actions.limits)
            edge = (1 - _REACH) * (high - low)
            self._labels[:, columns] = np.clip(self._labels[:, columns], low + edge, high - edge)
        self._remember()
        everything = np.ones(len(shown.ended), bool)
        self._actor.run(self._read, everything, held_out(shown.ended), self._rng, self._remember)

    def _fit_critic(self) -> None:
        learner, shared = self._learner, set(map(id, self._learner.actor.trainable_variables))
        if not (own := [x for x in learner.critic.trainable_variables if id(x) not in shared]):
            return

        def loss(examples: Examples) -> tf.Tensor:
            action = [examples.action] if learner.critic_takes_action else []
            values = forward(learner.critic, [*examples.observation, *action])
            return tf.reduce_mean(tf.square(values - examples.value[:, None]), axis=1)

        # The output's bias takes the mean. Weights that had to carry it would be far off in states
        # that were never shown.
        for variable in own:
            if tuple(variable.shape) == (1,) and variable.name == "bias":
                variable.assign([np.nanmean(self._values)])
        fit = Fit(own, loss, learner.program, self._has_images)
        fit.run(self._read, np.isfinite(self._values), held_out(self.shown.ended), self._rng)

    def _clone_drives(self) -> Driver:
        policy = self._learner.policy()

        def drive(observation: Any, mask: Any, label: Any, is_first: bool) -> Any:
            if is_first:
                policy.reset()
            return policy.sample(observation, self._rng, mask)

        return drive

    def _read(self, rows: np.ndarray) -> Examples:
        shown, value = self.shown, self._values[rows]
        parts = self._learner.normalizer.scaling(tuple(part[rows] for part in shown.observation))
        return Examples(
            (*parts, *(memory[rows] for memory in self._memory)),
            shown.action[rows],
            self._labels[rows],
            np.nan_to_num(value).astype(np.float32),
            np.isfinite(value).astype(np.float32),
            shown.mask if isinstance(shown.mask, tuple) else shown.mask[rows],
            ~(shown.terminated[rows] | shown.truncated[rows]),
        )

    def _remember(self) -> None:
        """The memory with which the present weights would begin each step."""
        self._memory, count = [], len(self.shown.ended)
        if not self._learner.recurrent:
            return
        self._memory = [np.zeros((count + _UNROLLED, self._learner.recurrent.width), np.float32)]
        for start in range(0, count, _UNROLLED):
            piece = self._read(np.minimum(start + np.arange(_UNROLLED), count - 1))
            after = self._unroll(piece.observation[:-1], piece.observation[-1], piece.goes_on)
            self._memory[0][start + 1 : start + 1 + _UNROLLED] = after * piece.goes_on[:, None]
