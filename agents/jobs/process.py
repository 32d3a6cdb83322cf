"""Jobs in processes of their own, so that one that crashes takes no other with it.

Jobs come over standard input. A process whose job went well takes the next, with its imports and
compiled programs. A run saves and stops when a file appears in its folder, or when the process
that started it is gone.
"""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cloudpickle

from agents.collect.worker import receive, send
from agents.errors import run_command
from agents.jobs.fresh_start import FreshStart
from agents.jobs.job import Job
from agents.system.processes import private_stdin, start_shielded, when_left
from agents.system.startup import import_tensorflow

OUTPUT_FILE, WARNING = "output.log", "Warning: "
_STOP_FILE, _READY_FILE = ".stop", ".ready"
_GRACE_SECONDS = 30
_STOPPED = 128 + signal.SIGTERM

Process = subprocess.Popen[bytes]


class Processes:
    """Those of this machine. `early` of them start now, to import while their parent does."""

    def __init__(self, early: int = 0) -> None:
        self._early = [_start() for _ in range(early)]
        self._idle, self._lock = list[Process](), threading.Lock()
        self.close = weakref.finalize(self, _end, self._idle, self._early)

    def run(self, job: Job, stop: threading.Event) -> int:
        """The job's exit status, once it has ended or has been stopped."""
        folder, encoded = job.folder, cloudpickle.dumps(job)
        assert folder is not None
        process, ready = self._take(), folder / _READY_FILE
        with _working(process, encoded, folder):
            while process.poll() is None and not ready.exists():
                if stop.is_set():
                    (folder / _STOP_FILE).touch()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.02)
            if process.returncode is None:
                self._idle.append(process)
            else:
                _end([process])
        return process.returncode or 0

    def _take(self) -> Process:
        with self._lock:
            while waiting := self._idle or self._early:
                if (process := waiting.pop()).poll() is None:
                    return process
                _end([process])
        return _start()


@contextlib.contextmanager
def started(job: bytes, folder: Path) -> Iterator[Process]:
    """A process for one encoded job. Leaving the block stops it, and waits until it has saved."""
    with _working(process := _start(), job, folder):
        try:
            _hang_up(process)
            yield process
        finally:
            if process.poll() is None:
                (folder / _STOP_FILE).touch()
            process.wait()


def _start() -> Process:
    paths = os.pathsep.join(entry or os.curdir for entry in map(str, sys.path))
    return start_shielded(
        [sys.executable, "-P", "-u", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": paths},
    )


@contextlib.contextmanager
def _working(process: Process, job: bytes, folder: Path) -> Iterator[None]:
    def clear() -> None:
        for name in (_STOP_FILE, _READY_FILE):
            (folder / name).unlink(missing_ok=True)

    assert process.stdin is not None
    folder.mkdir(parents=True, exist_ok=True)
    clear()
    (folder / OUTPUT_FILE).touch()
    with contextlib.suppress(OSError):  # its exit status tells of a broken pipe
        send(process.stdin, (job, folder, os.getpid(), list(map(str, sys.path))))
    try:
        yield
    finally:
        clear()


def _hang_up(process: Process) -> None:
    with contextlib.suppress(OSError):
        process.stdin.close()  # type: ignore[union-attr]


def _end(used: list[Process], unused: list[Process] | None = None) -> None:
    for process in unused or []:
        process.kill()
    for process in (every := [*used, *(unused or [])]):
        _hang_up(process)
    for process in every:
        process.wait()


def _train(job: bytes, folder: Path, parent: int) -> int:
    """The exit status, which is 0 for a run that has stopped because it was told to."""
    has_ended, is_told = threading.Event(), (folder / _STOP_FILE).exists

    def stop() -> None:
        if not has_ended.is_set():
            signal.raise_signal(signal.SIGTERM)
        if not has_ended.wait(_GRACE_SECONDS):
            os._exit(1)

    watcher = when_left(parent, stop, lambda: has_ended.is_set() or is_told())
    try:
        return run_command(lambda: replace(cloudpickle.loads(job), folder=folder).train(quiet=True))
    except SystemExit as end:
        if end.code == _STOPPED and is_told():
            return 0
        raise
    finally:
        has_ended.set()
        watcher.join()


def _main() -> int:
    jobs = private_stdin()
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(f"{WARNING}%(message)s"))
    logging.getLogger("agents").addHandler(handler)
    with contextlib.suppress(Exception):  # the job imports it again, with its log to fail into
        import_tensorflow()
    fresh = FreshStart()
    while message := receive(jobs):
        job, folder, parent, sys.path[:] = cloudpickle.loads(message)
        with (folder / OUTPUT_FILE).open("ab") as output:
            for stream in (1, 2):
                os.dup2(output.fileno(), stream)
        if (status := _train(job, folder, parent)) or not fresh.restore():
            return status
        (folder / _READY_FILE).touch()
    return 0


if __name__ == "__main__":
    raise SystemExit(_main())
