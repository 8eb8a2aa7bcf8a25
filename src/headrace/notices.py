"""Warnings that point at the user's line, and news for a job's log."""

import sys
import warnings
from contextlib import suppress

from headrace.errors import user_line


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    caller = user_line()
    warnings.warn_explicit(message, category, caller.file, caller.line or 0)


def announce(message: str) -> None:
    """For what must reach the log: many scripts turn all warnings off."""
    with suppress(OSError):  # the log may be on the disk that is full
        print(f"headrace: {message}", file=sys.stderr, flush=True)
