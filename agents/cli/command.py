"""How every command ends: a few lines and an exit status, never a traceback for a known fault."""

import argparse
import os
import sys
import traceback
from collections.abc import Callable

from agents.errors import AgentsError, users_code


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


def at_least(lowest: int) -> Callable[[str], int]:
    """An argparse type."""

    def whole_number(text: str) -> int:
        if int(text) < lowest:
            raise argparse.ArgumentTypeError(f"must be {lowest} or more, not {text}")
        return int(text)

    return whole_number
