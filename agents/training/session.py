"""What stands around the loop in one call of `learn`: our callbacks, the folder and signals."""

import logging
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import tensorflow as tf

from agents.callbacks.console import ProgressBar
from agents.callbacks.csv_log import ProgressCsv
from agents.callbacks.evaluating import AgainstSource, Challenge, Evaluation
from agents.callbacks.keras_callbacks import PlainNumbers, WithSummaries
from agents.callbacks.recorder import VideoRecorder
from agents.callbacks.saving import Saver
from agents.callbacks.tensorboard_log import TensorBoardLog
from agents.callbacks.tracking import Tracking
from agents.collect.compiled_statistics import GraphNormalizer
from agents.config.stored import record
from agents.errors import RunError, naming_a_full_disk
from agents.imitation.source_scores import SCORES
from agents.learner import Learner
from agents.system.stopping import StopRequest
from agents.training.graph_iterations import GraphIterations, GraphPrograms, can_iterate_in_graph
from agents.training.iterations import Iterations, ReadsAgent
from agents.training.run import Run

log = logging.getLogger("agents")

_STOPPING = "Stopping after this iteration. Ctrl-C now leaves the last checkpoint as it is."


@contextmanager
def session(
    learner: Learner, run: Run, own: Sequence[Any], command: str
) -> Iterator[tuple[Iterations, list[Any], Callable[[], bool]]]:
    """The iterations, all callbacks with the user's `own` among them, and whether to stop."""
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
            is_rated = (
                run.setup.seating and run.setup.seating.competes and learner.host_actor.recipe
            )
            if callbacks and is_rated:
                callbacks.append(Challenge(run.for_evaluation(), callbacks[0]))
            later = [PlainNumbers()] if own else []
            folder = stack.enter_context(run.folder.writing(record(config)))
            later += [opened(ProgressCsv(folder, progress.step))] if folder else []
            later += [AgainstSource(folder)] if SCORES in progress.notes else []
            later += [opened(Tracking(name, folder)) for name in config.trackers or ()]
            saver = None
            if folder:
                board = opened(TensorBoardLog(folder, progress, recorder))
                later += [board, saver := Saver(folder, before_checkpoint=board.mark)]
                own = [WithSummaries(each, board.as_default, progress) for each in own]
            callbacks += [*own, *later]
            callbacks += [] if run.quiet else [opened(ProgressBar())]

            def is_stopped() -> bool:
                return learner.stop_training or stop.is_made()

            def reads_agent(before: int, after: int) -> bool:
                intervals = (
                    config.eval_interval,
                    config.video_interval,
                    config.checkpoint_interval,
                )
                is_due = any(x and after // x > before // x for x in intervals)
                return is_due or bool(saver and saver.is_overdue())

            iterations = _iterations(learner, run, None if own else reads_agent, is_stopped)
            yield opened(iterations), callbacks, is_stopped
    except RunError as error:
        if run.folder.can_resume:
            error.add_note(go_on("The last good state is saved. Go on from it with:"))
        raise
    if stop.is_made():
        stopped = f"Stopped at step {progress.step}."
        log.warning(go_on(f"{stopped} Go on with:") if run.folder.can_resume else stopped)
        stop.raise_if_made()


def _iterations(
    learner: Learner, run: Run, reads_agent: ReadsAgent | None, is_stopped: Callable[[], bool]
) -> Iterations:
    if not can_iterate_in_graph(learner, run.rollouts):
        return Iterations(learner, run.rollouts)
    switches = GraphNormalizer(learner.normalizer).switches  # a loaded model may change them
    if switches not in learner.graph_programs:
        learner.graph_programs[switches] = GraphPrograms(learner, run.rollouts.collector)
    return GraphIterations(
        learner, run.rollouts, learner.graph_programs[switches], reads_agent, is_stopped
    )
