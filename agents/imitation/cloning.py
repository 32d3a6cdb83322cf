"""An actor that acts as its source does, and a critic that knows what that is worth."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from agents.acting.controller import Controller
from agents.acting.policy import Policy
from agents.collect.evaluation import DEFAULT_MAX_STEPS, time_limit
from agents.collect.setup import EnvSetup, apply_schedules
from agents.config import AgentConfig
from agents.imitation.checking import checked
from agents.imitation.demonstrations import Demonstrations
from agents.imitation.fitting import Examples, Fit, held_out
from agents.imitation.recording import record_episodes
from agents.models.recurrent import Recurrent
from agents.spaces.normalizer import Normalizer
from agents.system.seeding import Stream, generator

# Of the noise with which a clone explores, where the bounds are ±1.
CLONE_STD = 0.3
ROUNDS = 3  # in which the clone acts, and the controller says what it should have done
_REACH = 0.99  # a tanh comes to its bounds only with weights that would never move again
_UNROLLED = 256


class Pupil(NamedTuple):
    """What cloning needs of an agent."""

    actor_variables: Sequence[Any]
    critic_variables: Sequence[Any]  # those that the actor does not share
    imitation_loss: Callable[[Examples], tf.Tensor]  # [B]
    values: Callable[[Examples], tf.Tensor]  # [B, copies]
    policy: Callable[[], Policy]
    program: Callable[[Any], Any]
    normalizer: Normalizer
    recurrent: Recurrent | None


class Cloning:
    """`shown` has all that it has learned from."""

    shown: Demonstrations

    def __init__(self, pupil: Pupil, setup: EnvSetup, config: AgentConfig) -> None:
        self._pupil, self._setup, self._config = pupil, setup, config
        self._rng = generator(config.seed, Stream.WEIGHTS, 1)
        self._has_images, length = (
            bool(setup.observations.images),
            getattr(config, "piece_length", 1),
        )
        self._actor = Fit(
            pupil.actor_variables, pupil.imitation_loss, pupil.program, self._has_images, length
        )
        recurrent: Any = pupil.recurrent
        self._unroll = pupil.program(lambda *piece: recurrent.unroll(*piece, _UNROLLED)[1])

    def clone(self, source: Controller | Demonstrations) -> None:
        """The actor, then the critic. The moments then stay, or they would shift under both."""
        steps = self._config.demonstration_steps
        if isinstance(source, Controller):  # DAgger (arXiv 1011.0686)
            self.learn(self.ask(source, steps - steps // 2))
            for _ in range(ROUNDS):
                self.learn(self.ask(source, max(steps // 2 // ROUNDS, 1), self._clone_drives()))
        else:
            self.learn(source)
            if np.isnan(source.reward).any():  # so the clone has to find out what it earns
                itself = Controller(self._pupil.policy(), self._setup.actions.space)
                self.learn(self.ask(itself, steps, self._clone_drives()))
        self._pupil.normalizer.hold_observations()
        if self._pupil.critic_variables:
            self._fit_critic()

    def ask(self, controller: Controller, steps: int, driver: Any = None) -> Demonstrations:
        """What the controller does, in the states that it or the driver reaches."""
        seeds = (int(self._rng.integers(2**31)) for _ in itertools.count())
        with self._setup.source.make() as env:
            apply_schedules(env, self._config.attributes_at(0))
            cap = self._config.settings_at(0).get("clip_eplength") or time_limit(env)
            recording = record_episodes(
                controller, env, seeds, cap or DEFAULT_MAX_STEPS, steps, driver
            )
        return checked(
            recording, self._setup, "The controller's episodes", is_labelled=bool(driver)
        )

    def learn(self, new: Demonstrations) -> None:
        """Take these into the moments, and fit the actor to them and to all before them."""
        config, normalizer = self._config, self._pupil.normalizer
        if config.reward_transform and np.isfinite(new.reward).all():
            new = new._replace(
                reward=np.array(list(map(config.reward_transform, new.reward.tolist())), float)
            )
        if not config.bootstrap_truncated:
            new = new._replace(terminated=new.ended)
        normalizer.update_observations(new.observation)
        if np.isfinite(new.reward).all():
            normalizer.update_returns(new.reward[:, None], new.ended[:, None], np.zeros(1))
        self.shown = shown = self.shown.joined(new) if hasattr(self, "shown") else new
        self._values = shown.values(normalizer.scale_rewards(shown.reward), config.gamma)
        self._labels = shown.label.copy()
        if (actions := self._setup.actions).is_bounded:
            low, high = (side[columns := actions.continuous_actions] for side in actions.limits)
            edge = (1 - _REACH) * (high - low)
            self._labels[:, columns] = np.clip(shown.label[:, columns], low + edge, high - edge)
        self._remember()
        everything = np.ones(len(shown.ended), bool)
        self._actor.run(self._read, everything, held_out(shown.ended), self._rng, self._remember)

    @property
    def value_size(self) -> float:
        """The mean size of the values that the critic has learned."""
        return float(np.nanmean(np.abs(self._values)))

    def _fit_critic(self) -> None:
        pupil = self._pupil

        def loss(shown: Examples) -> tf.Tensor:
            return tf.reduce_mean(tf.square(pupil.values(shown) - shown.value[:, None]), axis=1)

        # The output's bias takes the mean. Weights that had to carry it would be far off in states
        # that were never shown.
        for variable in pupil.critic_variables:
            if tuple(variable.shape) == (1,) and variable.name == "bias":
                variable.assign([np.nanmean(self._values)])
        fit = Fit(pupil.critic_variables, loss, pupil.program, self._has_images)
        fit.run(self._read, np.isfinite(self._values), held_out(self.shown.ended), self._rng)

    def _clone_drives(self) -> Callable[..., Any]:
        policy = self._pupil.policy()

        def drive(observation: Any, mask: Any, label: Any, is_first: bool) -> Any:
            if is_first:
                policy.reset()
            return policy.sample(observation, self._rng, mask)

        return drive

    def _read(self, rows: np.ndarray) -> Examples:
        shown, value = self.shown, self._values[rows]
        parts = self._pupil.normalizer.scaling(tuple(part[rows] for part in shown.observation))
        return Examples(
            (*parts, *(memory[rows] for memory in self._memory)),
            shown.action[rows],
            self._labels[rows],
            np.nan_to_num(value).astype(np.float32),
            np.isfinite(value).astype(np.float32),
            shown.mask if isinstance(shown.mask, tuple) else shown.mask[rows],
            ~shown.ended[rows],
        )

    def _remember(self) -> None:
        """The memory with which the present weights would begin each step."""
        shown, width = self.shown, self._config.memory_width
        count = len(shown.ended)
        self._memory = [np.zeros((count + _UNROLLED, width), np.float32)] * bool(width)
        for start in range(0, count * bool(width), _UNROLLED):
            piece = self._read(np.minimum(start + np.arange(_UNROLLED), count - 1))
            after = self._unroll(piece.observation[:-1], piece.observation[-1], piece.goes_on)
            self._memory[0][start + 1 : start + 1 + _UNROLLED] = after * piece.goes_on[:, None]
