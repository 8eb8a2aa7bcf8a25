"""Progress on standard error: a bar on a terminal, and now and then a line in a log."""

import sys
import time
from typing import Any

from headrace.extras import library

_SECONDS_BETWEEN_LINES = 30


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


class Bar:
    def __init__(self, title: str, total: int, is_shown: bool = True) -> None:
        self._title, self._total, self._is_shown, self._last_line = title, total, is_shown, time.monotonic()
        self._live: Any = None

    def __enter__(self) -> "Bar":
        if self._is_shown and sys.stderr.isatty():
            rich, console = library("rich.progress", "models"), library("rich.console", "models").Console(stderr=True)
            columns = (*rich.Progress.get_default_columns(), rich.TextColumn("{task.fields[note]}"))
            self._live = rich.Progress(*columns, console=console, transient=True, redirect_stdout=False)
            self._task = self._live.add_task(self._title, total=self._total, note="")
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live is not None:
            self._live.stop()

    def show(self, done: int, note: str = "") -> None:
        if self._live is not None:
            self._live.update(self._task, completed=done, note=note)
        elif self._is_shown and time.monotonic() > self._last_line + _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            say(f"{self._title}: {done} of {self._total}  {note}".rstrip())
