"""One call of `learn`: the run folder, the standard callbacks and signals around the loop."""

import errno
import logging
import shlex
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

import keras
import tensorflow as tf

from agents.errors import AgentsError, RunError
from agents.stopping import StopRequest
from agents.training.camera import Camera
from agents.training.console import ProgressBar
from agents.training.csv_log import ProgressCsv
from agents.training.evaluating import Evaluation
from agents.training.loop import train
from agents.training.saving import Saver
from agents.training.tensorboard_log import TensorBoardLog

if TYPE_CHECKING:
    from agents.agent import Agent

log = logging.getLogger("agents")

_STOPPING = "Stopping after this iteration. Ctrl-C now leaves the last checkpoint as it is."


def learn(agent: "Agent", own: Sequence[keras.callbacks.Callback]) -> keras.callbacks.History:
    history, stop = keras.callbacks.History(), StopRequest(_STOPPING)
    try:
        with ExitStack() as stack:
            films = agent.config.video_interval
            camera = stack.enter_context(closing(Camera(agent))) if films else None
            stack.enter_context(agent.supply.running())
            stack.enter_context(stop.listening())
            # Earlier callbacks add to the logs that later ones read.
            callbacks = [stack.enter_context(Evaluation(agent)), *own]
            if folder := stack.enter_context(agent.run.writing(agent)):
                callbacks += [stack.enter_context(ProgressCsv(folder, agent.step))]
                board = stack.enter_context(TensorBoardLog(folder, agent.progress, camera))
                callbacks += [board, Saver(folder, before_checkpoint=board.mark)]
            if not agent.quiet:
                callbacks += [stack.enter_context(ProgressBar())]
            train(agent, [*callbacks, history], stop.is_made)
    except AgentsError as error:
        _add_resume_command(error, agent)
        raise
    except (OSError, tf.errors.OpError) as error:
        if getattr(error, "errno", 0) not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and (
            not any(text in str(error) for text in ("No space left", "File too large"))
        ):
            raise
        full = RunError(f"The disk is full ({error}). Free some space.")
        raise _add_resume_command(full, agent) from None
    if stop.is_made():
        command = resume_command(agent)
        log.warning(f"Stopped at step {agent.step}." + f" Go on with:\n  {command}" * bool(command))
        stop.raise_if_made()
    return history


def resume_command(agent: "Agent") -> str | None:
    if not agent.run.can_resume:
        return None
    return f"{agent.command()} --resume {shlex.quote(str(agent.run_dir))}"


def _add_resume_command(error: AgentsError, agent: "Agent") -> AgentsError:
    if isinstance(error, RunError) and (command := resume_command(agent)):
        error.add_note(f"The last good state is saved. Go on from it with:\n  {command}")
    return error
