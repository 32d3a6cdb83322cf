"""How a job ends, and the faults that would otherwise be a traceback or a silent success."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from agents.errors import RunError, Terminated


class CommonError(RunError):
    """Every other run would meet it too, so it stops a whole group or sweep."""


@dataclass(frozen=True)
class Outcome:
    status: int = 0  # as of a command; negative if the process was killed
    error: str = ""
    is_common: bool = False
    warnings: tuple[str, ...] = ()


@contextmanager
def naming_failures() -> Iterator[None]:
    try:
        yield
    except Terminated:
        raise
    except SystemExit as end:
        raise RunError(
            f"Your code called sys.exit({end.code!r}) before the run's end. Raise an error "
            "there, or stop training from a callback."
        ) from end
    except (OSError, RunError) as error:
        cause = error if isinstance(error, OSError) else error.__context__
        if getattr(cause, "errno", 0) not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        full = CommonError(f"The disk is full ({cause}). Free some space.")
        full.__notes__ = getattr(error, "__notes__", [])
        raise full from None
