"""What a run prints."""

import logging
import sys
from typing import Any

from keras.callbacks import Callback
from tqdm import tqdm

from agents.collect.scores import with_interval
from agents.config.limits import from_columns, in_words
from agents.runs.progress import Logs

log = logging.getLogger("agents")


class ProgressBar(Callback):
    """Says where the run trains, and then shows return and speed."""

    _bar: Any = None

    def on_train_begin(self, logs: Logs) -> None:
        agent = self.model
        print(
            f"{type(agent).__name__} on {agent.source.name}, seed {agent.config.seed}, "
            f"device {agent.device.strip('/')}. {agent.rollouts.description}",
            file=sys.stderr,
        )
        self._bar = tqdm(
            total=agent.config.total_steps,
            initial=agent.step,
            unit=" steps",
            unit_scale=True,
            dynamic_ncols=True,
            mininterval=0.2 if sys.stderr.isatty() else 10,
        )
        log.addFilter(self._make_room)

    def _make_room(self, record: logging.LogRecord) -> bool:
        """A warning gets the bar's line to itself, and the bar comes back below it."""
        self._bar.clear()
        return True

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if logs["episode_return"] is not None:
            costs = from_columns("episode_cost", logs)
            cost = "" if costs is None else f", cost {in_words(costs)}"
            score = with_interval(logs["episode_return"], None)
            self._bar.set_postfix_str(f"return {score}{cost}", refresh=False)
        self._bar.update(min(logs["step"], self._bar.total) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            log.removeFilter(self._make_room)
            self._bar.close()
