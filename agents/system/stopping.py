"""Ctrl-C and SIGTERM, held until the program is at a place where it can stop."""

import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agents.errors import Terminated

log = logging.getLogger("agents")

_SAVING_SECONDS, _CLOSING_SECONDS = 2, 5

if hasattr(os, "register_at_fork"):  # or a fork's signals would count as its parent's
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))


class StopRequest:
    """Raised at once, a signal could land in an update, in a query or while a lock is held."""

    def __init__(self, warning: str = "") -> None:
        self._warning = warning
        self._signal: int | None = None
        self._is_overdue = False

    def is_made(self) -> bool:
        return self._signal is not None

    def raise_if_made(self) -> None:
        if self._signal == signal.SIGINT:
            raise KeyboardInterrupt
        if self._signal is not None:
            raise Terminated(128 + self._signal)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Also where SIGINT was ignored, as a shell has it for its background jobs."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        (reader, writer), has_left = socket.socketpair(), threading.Event()
        writer.setblocking(False)
        wakeup = signal.set_wakeup_fd(writer.fileno())
        threading.Thread(target=self._watch, args=[reader, has_left], daemon=True).start()
        before = {x: signal.signal(x, self._note) for x in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)
            signal.set_wakeup_fd(wakeup)
            has_left.set()
            writer.close()

    def _note(self, number: int, _: Any) -> None:
        if self._is_overdue:
            raise Terminated(128 + signal.SIGTERM)
        if self.is_made() and number == signal.SIGINT:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        if self._warning and not self.is_made():
            log.warning(self._warning)
        self._signal = self._signal or number

    def _watch(self, signals: socket.socket, has_left: threading.Event) -> None:
        """End the process after a second SIGTERM. No handler runs while C code hangs.

        It waits a moment first, because `timeout` and `uv run` deliver one request twice.
        """
        with signals:
            heard = b""
            while heard.count(signal.SIGTERM) < 2 and (number := signals.recv(1)):
                heard += number
            if not has_left.wait(_SAVING_SECONDS):
                self._is_overdue = True
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(_CLOSING_SECONDS)
                os._exit(128 + signal.SIGTERM)
