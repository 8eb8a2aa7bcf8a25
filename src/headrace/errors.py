"""Errors that point at the user's line or file, however late the fault is found."""

import linecache
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType

_PACKAGE = os.path.dirname(__file__) + os.sep
_STANDARD_LIBRARY = os.path.dirname(linecache.__file__) + os.sep


class ProgramError(ValueError):
    """A program, or the data or files given to it, cannot be used."""


class PeerError(RuntimeError):
    """Another process of the job has died, fallen silent or failed. Code that skips bad batches must not catch it."""


class OperandError(Exception):
    """An operator cannot use its operands. It knows no names: `blame` adds them."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


def abridged(text: str, most: int = 300) -> str:
    """For quoting from a file, where a line or a word may be of any length."""
    return text if len(text) <= most else f"{text[:most]}..."


@dataclass(frozen=True)
class Origin:
    """Where something was made: a line of the user's code, or (with no line) a place in a model file."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"

    def error(self, message: str, hint: str = "") -> ProgramError:
        lines = [f"{self}: {message}"]
        if self.line is not None and (source := linecache.getline(self.file, self.line).strip()):
            lines.append(f"    {abridged(source)}")
        if hint:
            lines.append(f"hint: {hint}")
        return ProgramError("\n".join(lines))


Fault = tuple[Origin, str]


def refuse(faults: Iterable[Fault]) -> None:
    """If there are any, one error that lists each once, in the order of their lines."""
    in_order = sorted(faults, key=lambda fault: fault[0].line or 0)
    if lines := dict.fromkeys(f"{origin}: {reason}" for origin, reason in in_order):
        raise ProgramError("\n".join(lines))


@dataclass(frozen=True)
class Site:
    """What the user asked for that led to a value or a kernel."""

    origin: Origin
    subject: str


working_for: ContextVar[Origin | None] = ContextVar("working_for", default=None)
"""In a thread of our own, the user's line that gave it its work."""


def user_line() -> Origin:
    """The innermost caller outside headrace and the standard library. A command has none, and speaks for itself."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if _is_users(frame):
            return Origin(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return working_for.get() or Origin("headrace")


def _is_users(frame: FrameType) -> bool:
    # The module's file, since generated code, such as a dataclass's __init__, has none of its own.
    file = str(frame.f_globals.get("__file__") or frame.f_code.co_filename)
    if file.startswith(_STANDARD_LIBRARY):  # site-packages may lie inside it
        return frame.f_globals.get("__name__", "").partition(".")[0] not in sys.stdlib_module_names
    return not file.startswith(_PACKAGE) and os.path.basename(file) != "headrace"  # the command's own script


@contextmanager
def blame(origin: Origin, subject: str) -> Iterator[None]:
    """Report an OperandError as the fault of `subject`, which was made at `origin`."""
    try:
        yield
    except OperandError as error:
        raise origin.error(f"{subject}: {error}", error.hint) from None
