"""A job in a fresh interpreter, which is why its result equals that of the same run alone.

The job comes over standard input. When that closes, the run saves and stops, so that it never
outlives the process that started it.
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
from agents.startup import import_tensorflow

OUTPUT_FILE, WARNING = "output.log", "Warning: "
_GRACE_SECONDS = 30


@contextlib.contextmanager
def started(job: bytes, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """The process of an encoded job. Leaving the block stops it, and waits until it has saved."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = os.pathsep.join(entry or os.curdir for entry in map(str, sys.path))
    with (folder / OUTPUT_FILE).open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={**os.environ, "PYTHONPATH": paths},
            start_new_session=True,  # Ctrl-C is for the parent, which stops each job once
        )
    assert process.stdin is not None
    try:
        with contextlib.suppress(BrokenPipeError):
            send(process.stdin, (job, folder))
        yield process
    finally:
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
        process.wait()


def run_here(job: Job, stop: threading.Event) -> int:
    """The job's exit status, once it has ended or has been stopped."""
    assert job.folder is not None
    with started(cloudpickle.dumps(job), job.folder) as process:
        while process.poll() is None and not stop.wait(0.05):
            pass
    return process.returncode


def _stop_when_left() -> None:
    os.read(0, 1)
    signal.raise_signal(signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


def _main() -> int:
    message = receive(sys.stdin.buffer)
    if message is None:
        return 1
    threading.Thread(target=_stop_when_left, daemon=True).start()
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(f"{WARNING}%(message)s"))
    logging.getLogger("agents").addHandler(handler)
    import_tensorflow()  # the job may hold code that imports it, noisily
    job, folder = cloudpickle.loads(message)
    return run_command(lambda: replace(cloudpickle.loads(job), folder=folder).train(quiet=True))


if __name__ == "__main__":
    raise SystemExit(_main())
