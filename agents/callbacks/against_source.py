"""Setting a run that began from demonstrations against its source."""

import json
import logging
from pathlib import Path

from keras.callbacks import Callback
from tqdm import tqdm

from agents.errors import AgentsError
from agents.imitation import source_scores
from agents.runs.progress import Logs
from agents.system.storage import FORMAT_VERSION, replacing

log = logging.getLogger("agents")


class AgainstSource(Callback):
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
            with replacing(self._folder / source_scores.SCORES_FILE) as file:
                file.write(json.dumps({"format_version": FORMAT_VERSION, **scores}).encode())
