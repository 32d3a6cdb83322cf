"""The user's handle on an algorithm: learning, acting, looking inside, saving and loading."""

import dataclasses
import logging
import sys
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import agents.backend  # noqa: F401

import keras
import numpy as np
import tensorflow as tf

from agents.acting.distribution import ActionDistribution
from agents.acting.policy import Policy
from agents.algorithms import agent_class
from agents.callbacks.keras_callbacks import History, adapted, learn_arguments
from agents.callbacks.saving import finish_saving
from agents.collect.rollouts import Rollouts
from agents.collect.scores import training_score
from agents.collect.transitions import Transitions
from agents.config.base import canonical, folded
from agents.deploy.description import Description, read_description
from agents.deploy.folder import PathLike, find_model
from agents.deploy.writer import Snapshot
from agents.envs.source import EnvSource
from agents.errors import UsageError
from agents.imitation.source_scores import SCORES
from agents.keras_model import AgentAsModel
from agents.models.networks import forward
from agents.runs import run_folder
from agents.runs.checkpoints import resumed_state
from agents.runs.environment_keys import ConfigInModels
from agents.runs.recall import loaded_config, resumed_config
from agents.spaces.nested import describe
from agents.system.storage import replace_folder
from agents.training.choices import Choices
from agents.training.closing import closing_findings
from agents.training.first_weights import set_first_weights
from agents.training.inspection import inspect_run
from agents.training.loop import train
from agents.training.rates import check_can_learn
from agents.training.run import Run
from agents.training.session import session

log = logging.getLogger("agents")


class Agent(AgentAsModel):
    """A `Learner`, with the `Run` that it learns in."""

    def __init__(
        self,
        cfg: Mapping[str, Any],
        seed: int | None = None,
        *,
        run_dir: PathLike | None = None,
        quiet: bool = False,
        _resuming: bool = False,
    ) -> None:
        cfg = folded(canonical(cfg)) | ({} if seed is None else {"seed": seed})
        config = self.Config.from_dict(cfg)
        folder = None if run_dir is None else Path(run_dir).expanduser().absolute()
        if folder and not _resuming:
            run_folder.check_unused(folder)
        config, setup, compiled, choices = inspect_run(type(self), config, cfg)
        super().__init__(config, setup.task)
        self._run, self._recorded = Run(self, setup, compiled, folder, quiet), ConfigInModels()
        self._choices = choices
        self._closing = weakref.finalize(self, self._run.close)  # also when Python exits
        self._acting: Policy | None = None
        self._has_warned, self._has_planned = False, "total_steps" in cfg
        if not _resuming:
            set_first_weights(self, self._run, cfg)

    @classmethod
    def resume(
        cls, run_dir: PathLike, cfg: Mapping[str, Any] | None = None, *, quiet: bool = False
    ) -> Self:
        """The agent of a stopped run, ready for `learn`. Keys in `cfg` replace the run's own."""
        folder = Path(run_dir).expanduser().absolute()
        cfg = resumed_config(folder, cls.algorithm, cls.Config, cfg or {})
        agent = cls(cfg, run_dir=run_dir, quiet=quiet, _resuming=True)
        with run_folder.locked(folder):
            if state := resumed_state(folder, agent.config, agent.run.spaces):
                agent.run.restore(agent, state)
                finish_saving(agent, folder)
            else:
                set_first_weights(agent, agent.run, cfg)
            agent.run.folder.take_over()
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
            return kind.load(path, cfg, **options)
        # A file is unpacked into a folder that lasts no longer than this process.
        source = Path(path).expanduser() if Path(path).expanduser().is_file() else folder
        start = {"model_load_path_prefix": str(source.absolute()), "first_step": description.step}
        return cls(loaded_config(folder, cls.Config, cfg or {}) | start, **options)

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
        config, run = self.config, self._run
        if total_steps is not None:
            total = self.Config.rules()["total_steps"].check("total_steps", total_steps)
            is_in_plan = self._has_planned and total <= config.run_length
            planned = config.run_length if is_in_plan and total < config.run_length else None
            config = dataclasses.replace(config, total_steps=total, planned_steps=planned)
            config = config if is_in_plan else self._choices.for_length(config, self.step)
        check_can_learn(config, self.step)
        self.config = run.rollouts.config = config
        history, self.stop_training = History(), False
        own = [adapted(each, config, self.late_columns, self.optimizer) for each in callbacks]
        if self.is_complete:
            log.warning(
                f"There is nothing left to learn: the agent is at step {self.step:,} of "
                f"{config.total_steps:,}. To go on, call learn(total_steps=agent.step + N)."
            )
            history.on_train_begin()
            return history
        run.has_unsaved_clone = False
        with session(self, run, own, self.command()) as (iterations, ours, is_stopped):
            for callback in (everyone := [*ours, history]):
                callback.set_model(self)
            train(self, run.rollouts, iterations, everyone, is_stopped)
            if self.stop_training:
                run.folder.note_stop(self.step)
        if run.says_findings and (self.step >= config.run_length or self.stop_training):
            for line in closing_findings(self, run, history.history):
                print(line, file=sys.stderr)
        return history

    def close(self) -> None:
        """Close the environments and end the workers. The agent can still act and be saved."""
        self._closing.detach()
        self._run.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def call_envs(self, name: str, *arguments: Any, **keywords: Any) -> list[Any]:
        """For each training environment, what its method gives, or the value of its attribute."""
        self._check_open()
        with self._run.in_use(self.step):
            return self.rollouts.collector.call(name, arguments, keywords)

    def policy(self) -> Policy:
        policy = super().policy()
        policy.origin = self._run.evaluation_source
        return policy

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The deterministic action for one raw observation. For a loop, `policy()` is quicker."""
        self._acting = self._present_policy()
        action = self._acting(observation, mask)
        layout = self.observations.shown.frame
        try:
            for leaf in () if self._has_warned or layout.sets else layout.leaves:
                leaf.check_bounds(leaf.read(observation))
        except UsageError as error:  # only a warning, since training takes such values too
            self._has_warned = True
            log.warning(str(error))
        return action

    def reset(self) -> None:
        """Start an episode of `act`, which holds the memory and the latest frames."""
        self._acting = None

    def value(self, observation: Any, mask: Any = None) -> Any:
        """The discounted return that the critic expects, for a raw observation or a batch."""
        policy = self._present_policy().widened(self.task, self.normalizer.scaling)
        policy = policy.for_peeking(observation)
        (inputs, is_batch), allowed = policy.peek(observation), None
        if mask is not None or (self.config.has_replay and self.task.has_mask):
            allowed = policy.flat_mask(observation, mask, len(inputs[0]) * is_batch)
        allowed = policy.description.task.allowed(inputs, allowed)
        with tf.device(self.device):
            values = self.state_value(
                list(map(tf.constant, inputs)), () if allowed is None else allowed
            )
        values = self.normalizer.raw_values(np.asarray(values, float))
        return values if is_batch else float(values[0])

    def action_distribution(self, observation: Any, mask: Any = None) -> Any:
        """What training samples from, in the environment's units and before clipping."""
        from agents.acting.env_distribution import in_env_units  # it imports for a second

        inputs, is_batch = (policy := self._present_policy().for_peeking(observation)).peek(
            observation
        )
        mask = policy.flat_mask(observation, mask, len(inputs[0]) * is_batch)
        mask, actions = policy.description.task.allowed(inputs, mask), policy.description.actions
        with tf.device(self.device):
            scores = np.asarray(forward(self.actor, list(map(tf.constant, inputs))))
            scores = actions.masked(scores[:, : actions.score_size], mask)
            log_scale = tf.math.log(np.ravel(policy.description.exploration.scale).astype("f"))
            of = ActionDistribution(actions.heads, tf.constant(scores), log_scale)
            return in_env_units(actions, of, (len(inputs[0]),) * is_batch)

    def save_model(self, path: PathLike) -> Path:
        """Write the model folder `<path>/models/<step>`, and return it."""
        folder = Path(path).expanduser() / "models" / str(self.step)
        replace_folder(folder, self.model_files())
        return folder

    def snapshot(self) -> Snapshot:
        recent = self.episodes.recent
        description = Description(
            algorithm=self.algorithm,
            environment=self.source.name,
            step=self.step,
            max_episode_steps=self.config.settings_at(self.step).get("clip_eplength"),
            policy=self.describe_policy(),
            extras=self.extras(),
            training_score=training_score(recent.returns),
            critic_space=describe(self.observations.space)
            if self.observations.critic_only
            else None,
            longest_episode=int(recent.lengths.max(initial=0)),
            **self._recorded(self.config),
        )
        weights = self.weights_on_host()
        log_std = weights[id(self.log_std_stateless)]
        return Snapshot(
            description, self.saved_networks(), weights, self.normalizer.copy(), log_std
        )

    @property
    def choices(self) -> Choices:
        """The defaults that were worked out from the task."""
        return self._choices

    @property
    def run(self) -> Run:
        return self._run

    @property
    def rollouts(self) -> Rollouts:
        return self._run.rollouts

    @property
    def source(self) -> EnvSource:
        return self._run.source

    @property
    def run_dir(self) -> Path | None:
        """The run's folder, or None if `log_dir` is None."""
        return self._run.folder.path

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
        return self.step >= self.config.total_steps and not self._run.has_unsaved_clone

    @classmethod
    def command(cls) -> str:
        """The command line that runs this algorithm."""
        is_script = cls.__module__ == "__main__"
        return f"python {sys.argv[0]}" if is_script else f"python -m {cls.__module__}"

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
