"""The errors that users see. Each message names the cause and the fix."""

import difflib
import errno
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class AgentsError(Exception):
    """A fault that a command reports in a few lines."""

    exit_status = 1


class UsageError(AgentsError, ValueError):
    """A bad config, argument or file."""

    exit_status = 2


class ControllerFailed(UsageError):
    """The user's controller is at fault, and not the environment that it plays."""


class BrokenContract(UsageError):
    """The user's code does not have the form that it was passed as, however late that shows."""


class RunError(AgentsError, RuntimeError):
    """A failure during a run."""


class CommonError(RunError):
    """Every other run would meet it too, so it stops a whole group or sweep."""


class Terminated(SystemExit):
    """SIGTERM, told apart from a `sys.exit` in someone else's code."""


def suggestion(name: object, known: Iterable[str]) -> str:
    """' Did you mean ...?' with the nearest known name, or '' if none is near."""
    nearest = difflib.get_close_matches(str(name), list(known), n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def diverged(what: str, step: int) -> RunError:
    """The error for a loss or a weight that is no longer finite."""
    return RunError(
        f"{what} is NaN or infinite at step {step}. Nothing of this update is saved. Lower the "
        "learning rates, or check the scale of rewards and observations and your own models."
    )


def missing_extra(extra: str, purpose: str) -> UsageError:
    """The error for a feature whose optional packages are not installed."""
    return UsageError(
        f"{purpose} needs the {extra!r} extra. "
        f'In a clone of keras-agents, run: pip install ".[{extra}]"'
    )


def summary(error: BaseException) -> str:
    """Someone else's exception, to quote in a message of ours."""
    return f"{type(error).__name__}: {error}"


def users_code(error: BaseException) -> str:
    """Where the exception behind one of ours was raised, or '' if there is none."""
    cause = error.__cause__
    if cause is None or isinstance(cause, AgentsError):
        return ""
    frame = traceback.extract_tb(cause.__traceback__)[-1]
    return f"It was raised in {frame.filename}, line {frame.lineno}: {frame.line}"


@contextmanager
def naming_a_full_disk(other: type[Exception] = OSError) -> Iterator[None]:
    """`other` is a library's error, which has the system's text but not its number."""
    try:
        yield
    except (OSError, RunError, other) as error:
        cause = error.__context__ if isinstance(error, RunError) else error
        number = getattr(cause, "errno", None)
        if not any(x == number or os.strerror(x) in str(cause) for x in _DISK_FULL):
            raise
        full = CommonError(f"The disk is full ({cause}). Free some space.")
        full.__notes__ = getattr(error, "__notes__", [])
        raise full from None


@contextmanager
def naming_failures() -> Iterator[None]:
    """Around a job, for what would otherwise be a traceback or a silent success."""
    try:
        with naming_a_full_disk():
            yield
    except Terminated:
        raise
    except SystemExit as end:
        raise RunError(
            f"Your code called sys.exit({end.code!r}) before the run's end. Raise an error "
            "there, or stop training from a callback."
        ) from end


def run_command(command: Callable[[], int | None]) -> int:
    """Run it, and give the exit status. AGENTS_TRACEBACK=1 prints tracebacks too."""
    try:
        return command() or 0
    except AgentsError as error:
        if os.environ.get("AGENTS_TRACEBACK"):
            traceback.print_exc()
        lines = [f"Error: {error}", users_code(error), *getattr(error, "__notes__", [])]
        print("\n".join(filter(None, lines)), file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `| head`
        return 141
