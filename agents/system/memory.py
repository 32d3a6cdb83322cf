"""Refusing what cannot fit in memory, before any is taken."""

import psutil

from agents.errors import UsageError


class TooLarge(UsageError):
    """Told apart from damage: a machine with more free memory may open the same file."""


def check_fits(size: float, what: object, fix: str) -> None:
    """`size` is in bytes."""
    if size > (free := psutil.virtual_memory().available):
        raise TooLarge(
            f"{what} would take {size / 1e9:,.1f} GB of memory, and {free / 1e9:.1f} GB is free. "
            f"{fix}"
        )
