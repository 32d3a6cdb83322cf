"""Periodic evaluation during training."""

import logging
from typing import Any

from keras.callbacks import Callback

from agents.collect.evaluation import EndlessEpisode, Result, play_in_a_run
from agents.collect.scores import noise_remark, training_score
from agents.config.limits import column, to_columns
from agents.envs.source import EnvSource
from agents.runs.progress import Logs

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
