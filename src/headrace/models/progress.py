"""Progress on standard error: a bar on a terminal, and now and then a line in a log."""

import sys
import time
from contextlib import ExitStack

from headrace.execution.progress import is_quiet, progress, terminal

_SECONDS_BETWEEN_LINES = 30
_WIDTH = 24


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def say_progress(line: str) -> None:
    if not is_quiet():
        say(line)


class Bar(ExitStack):
    def __init__(self, title: str, total: int, is_shown: bool = True) -> None:
        super().__init__()
        self._title, self._total, self._is_shown, self._last_line = title, total, is_shown, time.monotonic()
        self._done, self._note = 0, ""

    def __enter__(self) -> "Bar":
        if self._is_shown:
            self.enter_context(progress(self._drawn, at_once=True))
        return self

    def show(self, done: int, note: str = "") -> None:
        self._done, self._note = done, note
        if self._is_shown and time.monotonic() > self._last_line + _SECONDS_BETWEEN_LINES and terminal() is None:
            self._last_line = time.monotonic()
            say_progress(f"{self._title}: {self._count()}")

    def _count(self) -> str:
        return f"{self._done} of {self._total}  {self._note}".rstrip()

    def _drawn(self) -> str:
        filled = "━" * (_WIDTH * self._done // max(self._total, 1))
        return f"{self._title} {filled:·<{_WIDTH}} {self._count()}"
