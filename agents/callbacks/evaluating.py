"""Evaluation during training, and at its end."""

import logging
from pathlib import Path
from typing import Any

from keras.callbacks import Callback
from tqdm import tqdm

from agents.collect.evaluation import EndlessEpisode, Result, play_in_a_run
from agents.collect.scores import noise_remark, training_score
from agents.config.limits import column, to_columns
from agents.envs.source import EnvSource
from agents.errors import AgentsError
from agents.imitation import source_scores
from agents.runs.progress import Logs
from agents.system.storage import write_versioned_json

log = logging.getLogger("agents")

_COLUMNS = ("eval_return", "eval_length", "eval_cost")


class Evaluation(Callback):
    """Adds the `eval_*` columns. Every evaluation plays the same episodes, so they compare."""

    def __init__(self, source: EnvSource, env: Any) -> None:
        super().__init__()
        self._source, self._env, self._has_warned = source, env, False
        self._latest: Result | None = None

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        agent, config = self.model, self.model.config
        logs |= dict.fromkeys([*_COLUMNS, *(column("eval_cost", x) for x in config.cost_names)])
        if agent.progress.passed(config.eval_interval):
            longest = agent.episodes.recent.lengths.max(initial=0)
            try:
                self._latest = play_in_a_run(
                    agent.policy(), self._source, self._env, config, agent.step, longest
                )
            except EndlessEpisode as error:
                if not self._has_warned:
                    self._has_warned = True
                    log.warning(f"The evaluation at step {agent.step:,} is left out. {error}")
                return
            logs["eval_return"], logs["eval_length"], cost = self._latest.means()
            logs |= to_columns("eval_cost", cost) | self._latest.mean_info("eval_info/")
            self._training = training_score(agent.episodes.recent.returns)

    def on_train_end(self, logs: Logs) -> None:
        config = self.model.config
        is_same_task = config.eval_environment is None and not config.eval_env_kwargs
        if self._latest and is_same_task and not config.env_schedules:
            for remark in noise_remark(self._latest.returns, self._training):
                log.warning(remark)


class AgainstSource(Callback):
    """Sets a run that began from demonstrations against its source."""

    def __init__(self, folder: Path | None) -> None:
        super().__init__()
        self._folder = folder

    def on_train_begin(self, logs: Logs) -> None:
        if self.model.step == 0:
            self._report()

    def on_train_end(self, logs: Logs) -> None:
        agent, scores = self.model, self.model.progress.notes[source_scores.SCORES]
        scores.pop("trained", None)
        if not agent.step or not (agent.step >= agent.config.run_length or agent.stop_training):
            return
        try:
            with agent.run.for_scoring() as env:
                scores["trained"] = source_scores.mean_return(
                    agent.policy(), agent.run.evaluation_source, env, agent.config, agent.step
                )
        except AgentsError as error:  # the run is yet to be saved
            log.warning(f"The trained policy is not scored: {error}")
            return
        self._report()

    def _report(self) -> None:
        scores = self.model.progress.notes[source_scores.SCORES]
        if not self.model.run.quiet:
            tqdm.write(source_scores.in_words(scores))
        if self._folder:
            write_versioned_json(self._folder / source_scores.SCORES_FILE, scores)
