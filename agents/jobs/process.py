"""A job in a fresh interpreter, which is why its result equals that of the same run alone.

The job comes over standard input. The run saves and stops when a file appears in its folder, or
when the process that started it is gone.
"""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cloudpickle

from agents.errors import run_command
from agents.experience.worker import receive, send
from agents.jobs.job import Job
from agents.processes import start_shielded, when_left
from agents.startup import import_tensorflow

OUTPUT_FILE, WARNING = "output.log", "Warning: "
_STOP_FILE = ".stop"
_GRACE_SECONDS = 30


@contextlib.contextmanager
def started(job: bytes, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """The process of an encoded job. Leaving the block stops it, and waits until it has saved."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _STOP_FILE).unlink(missing_ok=True)
    paths = os.pathsep.join(entry or os.curdir for entry in map(str, sys.path))
    with (folder / OUTPUT_FILE).open("ab") as output:
        process = start_shielded(
            [sys.executable, "-P", "-u", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={**os.environ, "PYTHONPATH": paths},
        )
    assert process.stdin is not None
    try:
        with contextlib.suppress(OSError), process.stdin:  # its exit status tells of a broken pipe
            send(process.stdin, (job, folder, os.getpid()))
        yield process
    finally:
        if process.poll() is None:
            (folder / _STOP_FILE).touch()
        process.wait()
        (folder / _STOP_FILE).unlink(missing_ok=True)


def run_here(job: Job, stop: threading.Event) -> int:
    """The job's exit status, once it has ended or has been stopped."""
    assert job.folder is not None
    with started(cloudpickle.dumps(job), job.folder) as process:
        while process.poll() is None and not stop.wait(0.05):
            pass
    return process.returncode


def _stop() -> None:
    signal.raise_signal(signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


def _main() -> int:
    message = receive(sys.stdin.buffer)
    if message is None:
        return 1
    job, folder, parent = cloudpickle.loads(message)
    when_left(parent, _stop, (folder / _STOP_FILE).exists)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(f"{WARNING}%(message)s"))
    logging.getLogger("agents").addHandler(handler)
    import_tensorflow()  # the job may hold code that imports it, noisily
    return run_command(lambda: replace(cloudpickle.loads(job), folder=folder).train(quiet=True))


if __name__ == "__main__":
    raise SystemExit(_main())
