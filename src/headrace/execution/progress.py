"""Shows a person at a terminal that a long compilation is getting on."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

PATIENCE_SECONDS = 2.0
_REFRESH_SECONDS = 0.2


def _terminal() -> int | None:
    """That of the error output, if it can move its cursor and this is not a job in the background."""
    try:
        descriptor = sys.stderr.fileno()
    except (AttributeError, OSError, ValueError):
        return None
    if not os.isatty(descriptor) or os.environ.get("TERM") == "dumb":
        return None
    with suppress(OSError):  # which says that it does not control this process
        if os.tcgetpgrp(descriptor) != os.getpgrp():
            return None
    return descriptor


def _show(terminal: int, text: str) -> None:
    """After whatever the line holds, without wrapping. The cursor stays where it is, so other output overwrites it."""
    with suppress(OSError):
        os.write(terminal, f"\x1b7\x1b[K\x1b[?7l{text}\x1b[?7h\x1b8".encode())


@contextmanager
def progress(describe: Callable[[], str]) -> Iterator[None]:
    """If the block takes long, keep `describe()` on the terminal until it ends."""
    terminal, began, ended = _terminal(), time.monotonic(), threading.Event()

    def report() -> None:
        assert terminal is not None
        if not ended.wait(PATIENCE_SECONDS):
            while not ended.is_set():
                _show(terminal, f"headrace: {describe()}, {time.monotonic() - began:.0f} s")
                ended.wait(_REFRESH_SECONDS)
            _show(terminal, "")

    reporter = threading.Thread(target=report, name="headrace progress", daemon=True)
    try:
        if terminal is not None:
            with suppress(RuntimeError):  # no thread can be had
                reporter.start()
        yield
    finally:
        ended.set()
        if reporter.is_alive():
            reporter.join()
