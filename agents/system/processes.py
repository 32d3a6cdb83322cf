"""Child processes, by calls that every platform has."""

import os
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import psutil


def start_shielded(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """A process that Ctrl-C does not reach, so that its parent decides when it stops."""
    flags = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)  # Windows has no sessions
    return subprocess.Popen(command, start_new_session=True, creationflags=flags, **options)


def when_left(
    parent: int, act: Callable[[], None], is_told: Callable[[], bool] = bool
) -> threading.Thread:
    """Call `act` in a thread once the parent is gone, or once `is_told()`.

    It polls, because on Windows a thread that waits on standard input can hang an import.
    """

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while (
                process.is_running() and process.status() != psutil.STATUS_ZOMBIE and not is_told()
            ):
                time.sleep(0.1)
        act()

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    return watcher


def private_stdin() -> IO[bytes]:
    """Standard input, which the user's code and its children then find empty."""
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe
