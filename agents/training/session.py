"""What stands around the loop in one call of `learn`: our callbacks, the folder and signals."""

import logging
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import tensorflow as tf

from agents.callbacks.console import ProgressBar
from agents.callbacks.csv_log import ProgressCsv
from agents.callbacks.evaluating import AgainstSource, Evaluation
from agents.callbacks.keras_callbacks import PlainNumbers, WithSummaries
from agents.callbacks.recorder import VideoRecorder
from agents.callbacks.saving import Saver
from agents.callbacks.tensorboard_log import TensorBoardLog
from agents.callbacks.tracking import Tracking
from agents.config.stored import record
from agents.errors import RunError, naming_a_full_disk
from agents.imitation.source_scores import SCORES
from agents.learner import Learner
from agents.system.stopping import StopRequest
from agents.training.run import Run

log = logging.getLogger("agents")

_STOPPING = "Stopping after this iteration. Ctrl-C now leaves the last checkpoint as it is."


@contextmanager
def session(
    learner: Learner, run: Run, own: Sequence[Any], command: str
) -> Iterator[tuple[list[Any], StopRequest]]:
    """All callbacks, with the user's `own` among them, and the request that a signal makes."""
    config, progress, stop = learner.config, learner.progress, StopRequest(_STOPPING)
    source = run.evaluation_source

    def go_on(lead: str) -> str:
        return f"{lead}\n  {command} --resume {shlex.quote(str(run.folder.path))}"

    try:
        with naming_a_full_disk(tf.errors.OpError), ExitStack() as stack:

            def opened(thing: Any) -> Any:
                return stack.enter_context(closing(thing))

            recorder = opened(VideoRecorder(source, config.seed)) if config.video_interval else None
            stack.enter_context(run.in_use(progress.step))
            stack.enter_context(stop.listening())
            # Earlier callbacks add to the logs that later ones read.
            callbacks = [Evaluation(source, run.for_evaluation())] if config.eval_interval else []
            later = [PlainNumbers()] if own else []
            folder = stack.enter_context(run.folder.writing(record(config)))
            later += [opened(ProgressCsv(folder, progress.step))] if folder else []
            later += [AgainstSource(folder)] if SCORES in progress.notes else []
            later += [opened(Tracking(name, folder)) for name in config.trackers or ()]
            if folder:
                board = opened(TensorBoardLog(folder, progress, recorder))
                later += [board, Saver(folder, before_checkpoint=board.mark)]
                own = [WithSummaries(each, board.as_default, progress) for each in own]
            callbacks += [*own, *later]
            yield callbacks + ([] if run.quiet else [opened(ProgressBar())]), stop
    except RunError as error:
        if run.folder.can_resume:
            error.add_note(go_on("The last good state is saved. Go on from it with:"))
        raise
    if stop.is_made():
        stopped = f"Stopped at step {progress.step}."
        log.warning(go_on(f"{stopped} Go on with:") if run.folder.can_resume else stopped)
        stop.raise_if_made()
