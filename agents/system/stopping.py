"""Ctrl-C and SIGTERM, held until the program is at a place where it can stop."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agents.errors import Terminated

log = logging.getLogger("agents")


class StopRequest:
    """Raised at once, a signal could land in an update, in a query or while a lock is held."""

    def __init__(self, warning: str = "") -> None:
        self._warning = warning
        self._signal: int | None = None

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
        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        before = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def _note(self, number: int, _: Any) -> None:
        if self.is_made() and number == signal.SIGINT:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        self._signal = self._signal or number
        if self._warning:
            log.warning(self._warning)
