"""Child processes, by calls that every platform has."""

import os
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import cloudpickle
import psutil


def start_shielded(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """A process that Ctrl-C does not reach, so that its parent decides when it stops."""
    flags = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)  # Windows has no sessions
    return subprocess.Popen(command, start_new_session=True, creationflags=flags, **options)


def send(pipe: IO[bytes], message: Any) -> None:
    content = cloudpickle.dumps(message)
    pipe.write(len(content).to_bytes(8, "big"))
    pipe.write(content)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes | None:
    """The next message, not yet decoded, or None if the other side is gone."""
    size = int.from_bytes(pipe.read(8), "big")
    content = pipe.read(size)
    return content if size and len(content) == size else None


def when_left(parent: int, act: Callable[[], None]) -> None:
    """Call `act` in a thread once the parent is gone."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.1)
        act()

    threading.Thread(target=watch, daemon=True).start()


def private_stdin() -> IO[bytes]:
    """Standard input, which the user's code and its children then find empty."""
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe
