"""Jobs in processes of their own, so that one that crashes takes no other with it.

Jobs and requests to stop go in over standard input. Warnings and each job's `Outcome` come back
over standard output. A process ends when its input closes.
"""

import logging
import os
import queue
import signal
import subprocess
import sys
import threading
import traceback
import weakref
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import cloudpickle
import psutil

from agents.errors import AgentsError, CommonError, Terminated, naming_failures, summary, users_code
from agents.jobs.job import Job, Outcome
from agents.jobs.reuse import left_no_state
from agents.system.processes import private_stdin, receive, send, start_shielded
from agents.system.startup import import_tensorflow

OUTPUT_FILE = "output.log"
_STOP = "stop"
_GRACE_SECONDS = 30


class JobProcess:
    """The parent's end. `variables` are added to the process's environment."""

    def __init__(self, variables: Mapping[str, str] | None = None) -> None:
        paths = os.pathsep.join(entry or os.curdir for entry in map(str, sys.path))
        self.process: Any = start_shielded(
            [sys.executable, "-P", "-u", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **(variables or {}), "PYTHONPATH": paths},
        )
        self.is_reusable = False
        self._warnings, self._answers = list[str](), queue.SimpleQueue[tuple[Outcome, bool]]()
        threading.Thread(target=self._listen, daemon=True).start()

    def start(self, job: bytes, folder: Path) -> None:
        """The job is still encoded, since decoding it may import the user's code."""
        self.is_reusable, self._warnings = False, []
        folder.mkdir(parents=True, exist_ok=True)
        (folder / OUTPUT_FILE).touch()
        self._send((job, folder, list(map(str, sys.path))))

    def stop(self) -> None:
        """The run saves, and ends."""
        self._send(_STOP)

    def outcome(self, seconds: float) -> Outcome | None:
        """None if the job is still going after that time."""
        try:
            outcome, self.is_reusable = self._answers.get(timeout=seconds)
        except queue.Empty:
            if (status := self.process.poll()) is None:
                return None
            outcome = Outcome(status or 1, f"Its process ended early, with exit status {status}.")
        return replace(outcome, warnings=tuple(self._warnings))

    def hang_up(self) -> None:
        with suppress(OSError):
            self.process.stdin.close()

    def close(self) -> None:
        self.hang_up()
        self.process.wait()

    def _send(self, message: Any) -> None:
        with suppress(OSError):  # its exit status tells of a broken pipe
            send(self.process.stdin, message)

    def _listen(self) -> None:
        with self.process.stdout as pipe:
            while message := receive(pipe):
                if isinstance(answer := cloudpickle.loads(message), str):
                    self._warnings.append(answer)
                else:
                    self._answers.put(answer)


class Processes:
    """Those of this machine. `early` of them start now, to import while their parent does."""

    def __init__(self, early: int = 0) -> None:
        self._early = [JobProcess() for _ in range(early)]
        self._idle, self._lock = list[JobProcess](), threading.Lock()
        self.close = weakref.finalize(self, _end, self._idle, self._early)

    def run(self, job: Job, stop: threading.Event) -> Outcome:
        """Until the job has ended or has been stopped."""
        assert job.folder is not None
        child, is_told = self._take(), False
        try:
            child.start(cloudpickle.dumps(job), job.folder)
            while not (outcome := child.outcome(0.05)):
                if stop.is_set() and not is_told:
                    child.stop()
                    is_told = True
            return outcome
        finally:
            if child.is_reusable:
                self._idle.append(child)
            else:
                child.close()

    def _take(self) -> JobProcess:
        with self._lock:
            while waiting := self._idle or self._early:
                if (child := waiting.pop()).process.poll() is None:
                    return child
                child.close()
        return JobProcess()


def _end(used: list[JobProcess], unused: list[JobProcess]) -> None:
    for child in unused:
        child.process.kill()
    for child in used:  # so that they end side by side
        child.hang_up()
    for child in [*used, *unused]:
        child.close()


class _Parent(logging.Handler):
    """The child's end. It passes warnings on, and prints them for output.log."""

    def __init__(self, requests: IO[bytes], answers: IO[bytes]) -> None:
        super().__init__(logging.WARNING)
        self.jobs = queue.SimpleQueue[tuple[bytes, Path, list[str]] | None]()
        self._requests, self._answers = requests, answers
        self._is_idle, self._job_lock = threading.Event(), threading.Lock()
        self._is_idle.set()
        threading.Thread(target=self._listen, daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            send(self._answers, record.getMessage())
        _print(f"Warning: {record.getMessage()}")

    def answer(self, outcome: Outcome, is_reusable: bool) -> None:
        with self._job_lock, self.lock, suppress(OSError):  # type: ignore[union-attr]
            self._is_idle.set()
            send(self._answers, (outcome, is_reusable))

    def _listen(self) -> None:
        while message := receive(self._requests):
            if (request := cloudpickle.loads(message)) == _STOP:
                self._stop()
            else:
                self._is_idle = threading.Event()
                self.jobs.put(request)
        self._stop()
        self.jobs.put(None)
        _exit_unless(threading.Event())  # the user's threads may keep the process

    def _stop(self) -> None:
        with self._job_lock:
            if not self._is_idle.is_set():
                signal.raise_signal(signal.SIGTERM)
                threading.Thread(target=_exit_unless, args=[self._is_idle], daemon=True).start()


def _exit_unless(event: threading.Event) -> None:
    if not event.wait(_GRACE_SECONDS):
        os._exit(1)


def _print(text: str) -> None:
    with suppress(OSError):  # the disk may be full
        print(text, file=sys.stderr)


def _train(encoded: bytes, folder: Path) -> tuple[Outcome, bool]:
    """And whether the process can take another job."""
    try:
        with naming_failures():
            with (folder / OUTPUT_FILE).open("ab") as output:
                for stream in (1, 2):
                    os.dup2(output.fileno(), stream)
            job = replace(cloudpickle.loads(encoded), folder=folder)
            try:
                job.train(quiet=True)
            except Terminated:
                return Outcome(128 + signal.SIGTERM, "It got SIGTERM."), left_no_state(job)
            return Outcome(), left_no_state(job)
    except AgentsError as error:
        text = f"{error}\n{users_code(error)}".strip()
        _print(traceback.format_exc() if os.environ.get("AGENTS_TRACEBACK") else f"Error: {text}")
        return Outcome(error.exit_status, text, isinstance(error, CommonError)), False
    except Exception as error:
        _print(traceback.format_exc())
        return Outcome(1, summary(error)), False


def _main() -> None:
    parent = _Parent(private_stdin(), os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    logging.getLogger("agents").addHandler(parent)
    with suppress(Exception):  # the job imports it again, and can then say what is wrong
        import_tensorflow()
    most_bytes = 0
    while request := parent.jobs.get():
        job, folder, sys.path[:] = request
        outcome, is_reusable = _train(job, folder)
        # Each new shape is one more compiled program, which is never freed.
        size = psutil.Process().memory_info().rss
        most_bytes = most_bytes or 2 * size
        if is_reusable:
            import keras

            keras.backend.clear_session()
        parent.answer(outcome, is_reusable and size <= most_bytes)


if __name__ == "__main__":
    _main()
