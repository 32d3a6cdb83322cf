"""What every algorithm shares."""

import dataclasses
import logging
import math
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import agents.backend  # noqa: F401

import keras
import numpy as np
import tensorflow as tf

from agents.acting.actions import ActionLayout
from agents.acting.behaviour import Exploration
from agents.acting.distribution import ActionDistribution
from agents.acting.heads import Head
from agents.acting.policy import Policy
from agents.algorithms import agent_class
from agents.callbacks.keras_callbacks import History, adapted, learn_arguments
from agents.callbacks.tracker_clients import check_installed
from agents.collect.rollouts import Rollouts
from agents.collect.scores import training_score
from agents.collect.setup import inspect_environment
from agents.collect.transitions import Transitions
from agents.compiler.program import Program
from agents.config.base import AgentConfig, canonical, folded
from agents.config.limits import Costs
from agents.config.stored import pin_fingerprint
from agents.deploy.description import Description, read_description
from agents.deploy.folder import PathLike, find_model
from agents.deploy.loading import load_into
from agents.deploy.snapshot import Snapshot
from agents.deploy.writer import ModelWriter
from agents.envs.source import EnvSource
from agents.errors import UsageError, diverged
from agents.imitation.cloning import Cloning, Pupil
from agents.imitation.fitting import Examples
from agents.imitation.source_scores import SCORES, first_scores
from agents.imitation.sources import open_source
from agents.keras_model import AgentAsModel
from agents.models.host_actor import HostActor
from agents.models.keras_settings import check_keras_settings
from agents.models.networks import NetworkFactory, forward, has_convolutions
from agents.models.recurrent import Recurrent
from agents.runs import run_folder
from agents.runs.loaded_config import ConfigInModels, loaded_config
from agents.runs.progress import Progress
from agents.runs.resuming import resumed_config, resumed_state, spaces_state
from agents.runs.state import RunState
from agents.runs.trust import trust_keys
from agents.spaces.normalizer import Normalizer
from agents.system.seeding import Stream, derive_seed, generator, seeded
from agents.system.storage import State, replace_folder
from agents.training.devices import select_device
from agents.training.live import LiveEnvironments
from agents.training.loop import Algorithm, train
from agents.training.session import session
from agents.training.sizes import check_fits_memory

log = logging.getLogger("agents")

# The value of each key that may be a schedule, at the start of an iteration.
Settings = dict[str, Any]
# Numbers for progress.csv and TensorBoard, by tag. Arrays become histograms.
Figures = dict[str, Any]


class Agent(AgentAsModel):
    """An algorithm supplies `Config`, `create`, `exploration` and `update`.

    Checkpoints hold the attributes that it adds. `RunState` says which kinds.
    """

    algorithm: ClassVar[str]  # the name of its module and of its presets' file
    Config: ClassVar[type[AgentConfig]]
    needs_cost: ClassVar[bool] = False
    action_heads: ClassVar[Sequence[type[Head]]] = ()  # each replaces the standard one of its kind
    late_columns: ClassVar[tuple[str, ...]] = ()  # figures that the first iterations lack

    optimizer: Any = None  # Keras' callbacks look for one
    actor: keras.Model
    critic: keras.Model
    log_std_stateless: keras.Variable
    recurrent: Recurrent | None = None

    def __init__(
        self,
        cfg: Mapping[str, Any],
        seed: int | None = None,
        *,
        run_dir: PathLike | None = None,
        quiet: bool = False,
        _resuming: bool = False,
    ) -> None:
        super().__init__()
        cfg = folded(canonical(cfg)) | ({} if seed is None else {"seed": seed})
        config = self.Config.from_dict(cfg)
        self._given = frozenset(cfg)
        folder = None if run_dir is None else Path(run_dir).expanduser().absolute()
        if folder and not _resuming:
            run_folder.check_unused(folder)
        self.run = run_folder.RunFolder(self.algorithm, folder, self._new_run_folder)
        self.progress, self.quiet, self.stop_training = Progress(), quiet, False
        self.history: History | None = None
        self.device = select_device(config.device)
        config, setup, compiled = inspect_environment(
            config, self._given, self.action_heads, self.check_actions, self.needs_cost
        )
        self.config, self._setup, self.source = config, setup, setup.source
        self.observations, self.actions = setup.observations, setup.actions
        if run_dir or not _resuming:  # else it is built only to act
            check_fits_memory(config, self.observations)
        check_keras_settings(bool(self.observations.images) and config.has_own_layers)
        check_installed(config.trackers)
        trust_keys(vars(config))
        self.normalizer = Normalizer(
            self.observations,
            config.normalize_observations,
            config.normalize_rewards,
            config.clip_observations,
            config.clip_rewards,
            config.gamma_env_normalization,
            config.num_stab_envnorm,
        )
        before = set(vars(self))
        with tf.device(self.device), seeded(derive_seed(config.seed, Stream.WEIGHTS)):
            self.create(NetworkFactory(config, self.observations))
        self._saved = {*vars(self).keys() - before, "progress", "normalizer", "rollouts"}
        self.built = True
        shapes = [*self.observations.shapes, *[(config.memory_width,)] * bool(config.memory_width)]
        with tf.device(self.device):
            self.host_actor = HostActor(self.actor, shapes, self.device, config.jit_compile)
        self.rollouts = Rollouts(
            config, setup, compiled, self.host_actor, self.normalizer, self.device
        )
        self._writer: ModelWriter | None = None
        self._acting: Policy | None = None
        self._has_warned = self._is_unsaved_clone = False
        for_evaluation = EnvSource.of(vars(config), evaluation=True)
        self._live = LiveEnvironments(self.rollouts, self.source, for_evaluation)
        self._closing = weakref.finalize(self, self._live.close)  # also when Python exits
        self._recorded = ConfigInModels()
        self._unsaved = vars(self).keys() - self._saved
        self._run_state = RunState(self._state_attributes())
        if folder or config.log_dir:
            for fault in self._run_state.faults.values():
                raise UsageError(fault)
        if not _resuming:
            self.warm_start()

    # What an algorithm supplies.

    def create(self, networks: NetworkFactory) -> None:
        """Make `actor`, `critic`, `log_std_stateless`, the optimisers and the update's program."""
        raise NotImplementedError

    def exploration(self, settings: Settings) -> Exploration:
        """The noise of the next rollout."""
        raise NotImplementedError

    def update(self, transitions: Transitions, settings: Settings) -> Figures:
        """Learn from a rollout of NumPy arrays that are not yet normalised."""
        raise NotImplementedError

    # What it may change.

    @classmethod
    def check_actions(cls, actions: ActionLayout) -> None:
        """Raise a `UsageError` if the algorithm does not fit the action space."""

    def warm_start(self) -> None:
        """Set the first weights of a run that is not resumed."""
        if self.config.demonstrations is not None:
            self._clone_source()
        elif self.config.model_load_path_prefix:
            self.load_model(self.config.model_load_path_prefix)
            state = self.normalizer.state()
            clip = state["clip_obs"] if math.isfinite(state["clip_obs"]) else None
            state["clip_obs"] = self.given_or_loaded("clip_observations", clip) or math.inf
            state["epsilon"] = self.given_or_loaded("num_stab_envnorm", state["epsilon"])
            self.normalizer.restore(state)

    def imitation_loss(self, shown: Examples) -> tf.Tensor:
        """`[B]`: what cloning lowers. This is for a deterministic actor."""
        return tf.reduce_sum(
            tf.square(forward(self.actor, shown.observation) - shown.label), axis=1
        )

    def before_cloning(self) -> None:
        """Set the noise with which the clone explores."""

    def after_cloning(self, cloning: Cloning) -> None:
        """Bring all else in line with the clone and its critic."""

    def saved_networks(self) -> dict[str, keras.Model]:
        """The networks of a model folder, by the stem of their file."""
        return {"actor": self.actor, "critic": self.critic}

    def state_value(self, observation: Sequence[tf.Tensor]) -> tf.Tensor:
        """`[B]`, in normalised reward. A critic of actions judges the actor's own."""
        if len(getattr(self.critic, "inputs", ())) > len(observation):
            observation = [*observation, forward(self.actor, observation)]
        return tf.reduce_min(forward(self.critic, observation), axis=1)

    def masked_value(self, observation: Sequence[tf.Tensor], mask: Any) -> tf.Tensor:
        """`state_value`, for a critic that has to know what is allowed."""
        return self.state_value(observation)

    def noise_memory(self) -> float:
        """The `Exploration.memory` with which a saved policy samples."""
        return 0.0

    def extras(self) -> dict[str, float]:
        """What else a model folder must hold for a warm start."""
        return {}

    def take_extras(self, extras: dict[str, float]) -> None:
        """Those of a loaded model, which may be another algorithm's."""

    def merge_moments(self, transitions: Transitions) -> None:
        """Take a rollout into the running moments, after its update."""
        self.normalizer.update_observations(transitions.observation)
        self.rollouts.merge_returns(transitions)

    def score(self, mean_return: float, mean_cost: Costs | None) -> float | None:
        """What `models/best` is chosen by. None rules a policy out."""
        return mean_return

    def closing_remarks(self) -> list[str]:
        """Lines to print after the final score."""
        return []

    # What it is given.

    def program(self, function: Callable[..., Any]) -> Program:
        """A function of tensors, compiled for the agent's device on its first call."""
        # On a CPU, XLA leaves convolutions' gradients in a loop to a naive kernel, which is many
        # times slower than TensorFlow's own.
        convolves = self.device.startswith("/CPU") and has_convolutions(self)
        return Program(function, self.device, self.config.jit_compile and not convolves)

    def cloning(self) -> Cloning:
        shared = set(map(id, self.actor.trainable_variables))
        own = [x for x in self.critic.trainable_variables if id(x) not in shared]

        def values(shown: Examples) -> tf.Tensor:
            takes_action = len(getattr(self.critic, "inputs", ())) > len(shown.observation)
            return forward(self.critic, [*shown.observation, *[shown.action] * takes_action])

        networks = (self.actor.trainable_variables, own, self.imitation_loss, values)
        pupil = Pupil(*networks, self.policy, self.program, self.normalizer, self.recurrent)
        return Cloning(pupil, self._setup, self.config)

    def given_or_loaded(self, name: str, loaded: Any) -> Any:
        """In a warm start, a key that the user gave wins. Else the config takes the model's."""
        given, is_start = getattr(self.config, name), name.endswith("_init")
        if name not in self._given or (is_start and given is None):
            recorded: dict[str, Any] = {name: None if is_start else loaded}
            self.config = dataclasses.replace(self.config, **recorded)
            return loaded
        if given != loaded:
            keep = "Set it to None" if is_start else "Leave it out"
            owner = "loaded model" if self.config.demonstrations is None else "clone"
            log.warning(f"{name}={given} replaces the {owner}'s. {keep} to keep that.")
        return given

    def update_rng(self) -> np.random.Generator:
        """This iteration's random numbers. Each call starts the same sequence."""
        return generator(self.config.seed, Stream.UPDATE, self.step)

    def normalized(self, transitions: Any) -> Any:
        """Transitions, or a sample from replay, as the networks read them. Cost stays raw."""
        return transitions._replace(
            observation=self.normalizer.scaling(transitions.observation),
            next_observation=self.normalizer.scaling(transitions.next_observation),
            reward=self.normalizer.scale_rewards(transitions.reward).astype(np.float32),
        )

    # What users call.

    @classmethod
    def resume(
        cls, run_dir: PathLike, cfg: Mapping[str, Any] | None = None, *, quiet: bool = False
    ) -> Self:
        """The agent of a stopped run, ready for `learn`. Keys in `cfg` replace the run's own."""
        cfg = resumed_config(Path(run_dir).expanduser(), cls.algorithm, cfg or {})
        agent = cls(cfg, run_dir=run_dir, quiet=quiet, _resuming=True)
        agent._take_over(Path(run_dir).expanduser())
        return agent

    @classmethod
    def load(cls, path: PathLike, cfg: Mapping[str, Any] | None = None, **options: Any) -> Self:
        """The agent of a saved model, at that model's step. Keys in `cfg` replace its own.

        It has fresh optimisers, and learns in a new run folder. `resume` goes on with a run itself.
        """
        description = read_description(folder := find_model(path))
        if description.algorithm != getattr(cls, "algorithm", None):
            kind = agent_class(description.algorithm)
            if cls is not Agent:
                raise UsageError(f"{path} is a model of {kind.__name__}. Use {kind.__name__}.load.")
            return kind.load(folder, cfg, **options)
        agent = cls(loaded_config(folder, cfg or {}), **options)
        agent.progress.step = agent.progress.previous_step = description.step
        return agent

    def learn(
        self,
        callbacks: Sequence[keras.callbacks.Callback] | keras.callbacks.Callback | int | None = (),
        total_steps: int | None = None,
        **unknown: Any,
    ) -> keras.callbacks.History:
        """Train until `total_steps`, counted from the run's start. An iteration is an epoch.

        The environments stay open for the next call, until `close`.
        """
        self._check_open()
        callbacks, total_steps = learn_arguments(callbacks, total_steps, unknown)
        if total_steps is not None:
            total = self.Config.rules()["total_steps"].check("total_steps", total_steps)
            if total < self.planned_steps and "total_steps" in self._given:
                self.config = dataclasses.replace(self.config, planned_steps=self.planned_steps)
            self.config = dataclasses.replace(self.config, total_steps=total)
        history, self.stop_training = History(), False
        own = [adapted(each, self.config, self.late_columns, self.optimizer) for each in callbacks]
        if self.is_complete:
            log.warning(
                f"There is nothing left to learn: the agent is at step {self.step:,} of "
                f"{self.config.total_steps:,}. To go on, call learn(total_steps=agent.step + N)."
            )
            history.on_train_begin()
            return history
        parts, self._is_unsaved_clone = (self.config, self.progress), False
        algorithm = Algorithm(
            self.exploration, self.update, self.merge_moments, self._check_weights
        )
        with session(*parts, self._live, self.run, own, self.quiet, self.command()) as (ours, stop):
            for callback in (everyone := [*ours, history]):
                callback.set_model(self)
            train(
                *parts,
                self.rollouts,
                algorithm,
                everyone,
                lambda: self.stop_training or stop.is_made(),
            )
            if self.stop_training:
                self.run.note_stop(self.step)
        return history

    def close(self) -> None:
        """Close the environments and end the workers. The agent can still act and be saved."""
        self._closing.detach()
        self._live.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def call_envs(self, name: str, *arguments: Any, **keywords: Any) -> list[Any]:
        """For each training environment, what its method gives, or the value of its attribute."""
        self._check_open()
        with self._live.in_use(self.step):
            return self.rollouts.collector.call(name, arguments, keywords)

    def value(self, observation: Any, mask: Any = None) -> Any:
        """The discounted return that the critic expects, for a raw observation or a batch."""
        inputs, is_batch = self._inputs(observation)
        if mask is not None or self.config.has_replay:
            mask = self.policy().flat_mask(observation, mask, len(inputs[0]) * is_batch)
        with tf.device(self.device):
            values = np.asarray(self.masked_value(inputs, mask), float)
        values = self.normalizer.reward_scale * values
        return values if is_batch else float(values[0])

    def action_distribution(self, observation: Any, mask: Any = None) -> Any:
        """What training samples from, in the environment's units and before clipping."""
        from agents.acting.env_distribution import in_env_units  # it imports for a second

        inputs, is_batch = self._inputs(observation)
        with tf.device(self.device):
            scores, log_std = (
                forward(self.actor, inputs),
                tf.convert_to_tensor(self.log_std_stateless),
            )
            mask = self.policy().flat_mask(observation, mask, len(inputs[0]) * is_batch)
            scores = self.actions.masked(np.asarray(scores)[:, : self.actions.score_size], mask)
            of = ActionDistribution(self.actions.heads, tf.constant(scores), log_std)
            return in_env_units(self.actions, of, (len(inputs[0]),) * is_batch)

    @property
    def transitions(self) -> Transitions | None:
        """The latest rollout, for callbacks: raw NumPy arrays `[T, N, ...]`."""
        return self.rollouts.latest

    @property
    def demonstration_scores(self) -> dict[str, Any]:
        """The mean returns of the `source`, the `clone` and, at the end, the `trained` policy."""
        return dict(self.progress.notes.get(SCORES, {}))

    @property
    def is_complete(self) -> bool:
        """Whether `learn` has nothing to do."""
        return self.step >= self.config.total_steps and not self._is_unsaved_clone

    @property
    def planned_steps(self) -> int:
        """The length of the whole run, also while `learn` does a piece of it."""
        return self.config.run_length

    @property
    def step(self) -> int:
        """Environment steps so far, over all environments."""
        return self.progress.step

    @property
    def supply(self) -> Rollouts:
        """`rollouts`, by its name in earlier releases."""
        return self.rollouts

    @property
    def run_dir(self) -> Path | None:
        """The run's folder, or None if `log_dir` is None."""
        return self.run.path

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The deterministic action for one raw observation. For a loop, `policy()` is quicker."""
        self._acting = self._present_policy()
        action = self._acting(observation, mask)
        try:
            for leaf in () if self._has_warned else self.observations.frame.leaves:
                leaf.check_bounds(leaf.read(observation))
        except UsageError as error:  # only a warning, since training takes such values too
            self._has_warned = True
            log.warning(str(error))
        return action

    def reset(self) -> None:
        """Start an episode of `act`, which holds the memory and the latest frames."""
        self._acting = None

    def policy(self) -> Policy:
        """The present policy, as `load_policy` would give it. Ask again after training on."""
        network, log_std = self.host_actor.network(), self.log_std_stateless.numpy()
        layouts = (self.observations, self.actions)
        policy = Policy(
            *layouts,
            self.normalizer.scaling,
            network,
            log_std,
            self.noise_memory(),
            self.config.memory_width,
            self.source.action_mask,
        )
        policy.origin = self._live.evaluation_source
        policy.max_episode_steps = self._episode_cap()
        return policy

    def save_model(self, path: PathLike) -> Path:
        """Write the model folder `<path>/models/<step>`, and return it."""
        folder = Path(path).expanduser() / "models" / str(self.step)
        replace_folder(folder, self.model_files())
        return folder

    def load_model(self, path: PathLike) -> None:
        """Take the weights and moments of a model folder, or of a run folder's last model."""
        folder, before = find_model(path), self.get_weights()
        try:
            with tf.device(self.device):
                loaded = load_into(self.snapshot(), folder, self.config.allow_new_action_bounds)
        except UsageError:
            self.set_weights(before)
            raise
        if (is_on := loaded.normalizer.norm_obs) != self.normalizer.norm_obs:
            log.warning(
                f"Observations are {'' if is_on else 'not '}normalised from here on, "
                f"since the model in {folder} was trained that way."
            )
        self.normalizer.restore(loaded.normalizer.state())
        self.log_std_stateless.assign(loaded.log_std)
        self.take_extras(loaded.description.extras)
        self._writer = None  # policy.h5 has the clipping bound built in

    # What the loop and Keras call.

    @classmethod
    def command(cls) -> str:
        """The command line that runs this algorithm."""
        return (
            f"python {sys.argv[0]}"
            if cls.__module__ == "__main__"
            else f"python -m {cls.__module__}"
        )

    def snapshot(self) -> Snapshot:
        description = Description(
            algorithm=self.algorithm,
            environment=self.source.name,
            step=self.step,
            max_episode_steps=self._episode_cap(),
            observations=self.observations,
            actions=self.actions,
            recipe=self.host_actor.recipe,
            noise_memory=self.noise_memory(),
            extras=self.extras(),
            training_score=training_score(self.rollouts.episodes.recent.returns),
            memory_width=self.config.memory_width,
            longest_episode=int(self.rollouts.episodes.recent.lengths.max(initial=0)),
            **self._recorded(self.config),
        )
        log_std = self.log_std_stateless.numpy()
        return Snapshot(description, self.saved_networks(), self.normalizer, log_std)

    def model_files(self) -> dict[str, bytes]:
        return self._model_writer().files(self.snapshot())

    def capture_state(self) -> State:
        """What a checkpoint holds."""
        state = self._run_state.capture(self._state_attributes(), self.step)
        return state | spaces_state(self._spaces())

    def restore_state(self, state: State) -> None:
        for name, value in self._run_state.restore(self._state_attributes(), state).items():
            setattr(self, name, value)

    def _clone_source(self) -> None:
        pin_fingerprint(self.config.demonstrations)
        source = open_source(self.config.demonstrations, self._setup)
        self.before_cloning()
        if not self.quiet:
            print("Cloning the demonstrations, and fitting the critic.", file=sys.stderr)
        with tf.device(self.device), seeded(derive_seed(self.config.seed, Stream.WEIGHTS, 1)):
            (cloning := self.cloning()).clone(source)
            self.after_cloning(cloning)
            with self._live.evaluation_source.make() as env:
                self.progress.notes[SCORES] = first_scores(source, self.policy(), env, self.config)
        self._is_unsaved_clone = True

    def _episode_cap(self) -> int | None:
        return int(self.config.settings_at(self.step).get("clip_eplength", 0)) or None

    def _check_open(self) -> None:
        if not self._closing.alive:
            raise UsageError(
                "This agent is closed, and so are its environments. To train on, use "
                f"{type(self).__name__}.resume(run_dir) or {type(self).__name__}.load(folder)."
            )

    def _present_policy(self) -> Policy:
        """In the episode of `act`."""
        policy = self.policy()
        if self._acting:
            policy.follow(self._acting)
        return policy

    def _inputs(self, observation: Any) -> tuple[list[tf.Tensor], bool]:
        parts, is_batch = self._present_policy().peek(observation)
        return list(map(tf.constant, parts)), is_batch

    def _state_attributes(self) -> dict[str, Any]:
        """Ours that change, all that `create` made, and public ones that came later."""
        return {
            name: value
            for name, value in vars(self).items()
            if name in self._saved or not (name in self._unsaved or name.startswith("_"))
        }

    def _take_over(self, folder: Path) -> None:
        with run_folder.locked(folder):
            if state := resumed_state(folder, self.config, self._spaces()):
                self.restore_state(state)
            else:
                self.warm_start()
            self.run.take_over()

    def _spaces(self) -> dict[str, Any]:
        return {"observation": self.observations.space, "action": self.actions.space}

    def _new_run_folder(self) -> Path | None:
        log_dir, name = self.config.log_dir, type(self).__name__.lower()
        return (
            None if log_dir is None else run_folder.new_run_folder(log_dir, name, self.source.name)
        )

    def _check_weights(self) -> None:
        if not all(np.isfinite(weight.numpy()).all() for weight in self.weights):
            raise diverged("A weight", self.step)

    def _model_writer(self) -> ModelWriter:
        if self._writer is None:
            with tf.init_scope(), tf.device(self.device):
                self._writer = ModelWriter(self.snapshot(), self.config.has_own_layers)
        return self._writer

    def _policy_model(self) -> keras.Model:
        policy = self._model_writer().policy
        if policy is None:
            raise UsageError("This actor has no plain Keras form. Use act() and save_model().")
        with tf.init_scope():  # or a graph that calls the agent would keep setting these moments
            policy.follow(self.normalizer.scaling)
        return policy.model
