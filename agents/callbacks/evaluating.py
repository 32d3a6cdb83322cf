"""Evaluation during training, and at its end."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from keras.callbacks import Callback
from tqdm import tqdm

from agents.acting.policy import Policy
from agents.collect.evaluation import LONGEST_IN_A_RUN, play_in_a_run
from agents.collect.result import EndlessEpisode, Result
from agents.collect.scores import margin, noise_remark, training_score
from agents.collect.tournament import play_games
from agents.config.limits import column, to_columns
from agents.envs.source import EnvSource
from agents.errors import AgentsError
from agents.games.opponents import opponent_of
from agents.games.pool import Version
from agents.imitation import source_scores
from agents.runs.progress import Logs
from agents.system.seeding import Stream, derive_seed
from agents.system.storage import write_versioned_json

log = logging.getLogger("agents")

TITLES = "eval_titles"  # how often the best policy of a game has changed
_COLUMNS = ("eval_return", "eval_length", "eval_cost")


class Evaluation(Callback):
    """Adds the `eval_*` columns. Every evaluation plays the same episodes, so they compare."""

    def __init__(self, source: EnvSource, env: Any) -> None:
        super().__init__()
        self._source, self._env, self._has_warned = source, env, False
        self.latest: Result | None = None

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        agent, config = self.model, self.model.config
        logs |= dict.fromkeys([*_COLUMNS, *(column("eval_cost", x) for x in config.cost_names)])
        if agent.progress.passed(config.eval_interval):
            longest = agent.episodes.recent.lengths.max(initial=0)
            try:
                self.latest = play_in_a_run(
                    agent.policy(), self._source, self._env, config, agent.step, longest
                )
            except EndlessEpisode as error:
                if not self._has_warned:
                    self._has_warned = True
                    log.warning(f"The evaluation at step {agent.step:,} is left out. {error}")
                return
            logs["eval_return"], logs["eval_length"], cost = self.latest.means()
            logs |= to_columns("eval_cost", cost) | self.latest.mean_info("eval_info/")
            self._training = training_score(agent.episodes.recent.returns)

    def on_train_end(self, logs: Logs) -> None:
        config = self.model.config
        is_same_task = config.eval_environment is None and not config.eval_env_kwargs
        if self.latest and is_same_task and not config.env_schedules:
            for remark in noise_remark(self.latest.returns, self._training):
                log.warning(remark)


class Challenge(Callback):
    """In a game that players win or lose, each evaluation challenges the best policy so far.

    Beating fixed opponents soon says little, since all good policies do. The challenger takes the
    title unless it loses to the holder, or is clearly weaker against the fixed opponents.
    """

    def __init__(self, table: Any, evaluation: Evaluation) -> None:
        super().__init__()
        self._table, self._evaluation = table, evaluation

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        agent, latest = self.model, self._evaluation.latest
        logs |= dict.fromkeys(("eval_lead_over_best", TITLES))
        if logs["eval_return"] is None or latest is None:
            return
        pool, policy, notes = agent.rollouts.self_play.pool, agent.policy(), agent.progress.notes
        is_best = pool.champion is None or "best" not in notes
        if not is_best:
            holder, games = Policy(pool.champion.behaviour(policy.behaviour)), len(latest.returns)
            opponents = {x: opponent_of(x, agent.source.opponents) for x in self._table.seats}
            opponents |= dict.fromkeys(self._table.players, holder)
            seed = derive_seed(agent.config.seed, Stream.EVALUATION, agent.step)
            match = play_games(
                policy, self._table, opponents, games, seed, LONGEST_IN_A_RUN, has_noise=True
            )
            logs["eval_lead_over_best"] = lead = float(np.mean(np.array(match.outcomes)))
            is_weaker = latest.mean_return + (margin(latest.returns) or 0) < notes["title_return"]
            is_best = lead >= 0 and not is_weaker
        if is_best:
            pool.champion, pool.titles = Version.of(agent.step, policy.behaviour), pool.titles + 1
            # The lower end, since the holder's own score may have been lucky.
            notes["title_return"] = latest.mean_return - (margin(latest.returns) or 0)
        logs[TITLES] = pool.titles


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
