"""Shows a person at a terminal that long work is getting on."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from headrace.runtime.environment import boolean

PATIENCE_SECONDS = 2.0
_REFRESH_SECONDS = 0.2
_in_hand: list[Callable[[], str]] = []
"""The latest has the line, as a compilation does within an epoch."""


def is_quiet() -> bool:
    return boolean("HEADRACE_QUIET")


def terminal() -> int | None:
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


def _show(descriptor: int, text: str) -> None:
    """After whatever the line holds, without wrapping. The cursor stays where it is, so other output overwrites it."""
    with suppress(OSError):
        os.write(descriptor, f"\x1b7\x1b[K\x1b[?7l{text}\x1b[?7h\x1b8".encode())


@contextmanager
def progress(describe: Callable[[], str], at_once: bool = False) -> Iterator[None]:
    """If the block takes long, keep `describe()` on the terminal until it ends."""
    descriptor, began, ended = None if is_quiet() else terminal(), time.monotonic(), threading.Event()

    def report() -> None:
        assert descriptor is not None
        if not ended.wait(0 if at_once else PATIENCE_SECONDS):
            _in_hand.append(describe)
            while not ended.is_set():
                if _in_hand[-1] is describe:
                    _show(descriptor, f"headrace: {describe()}, {time.monotonic() - began:.0f} s")
                ended.wait(_REFRESH_SECONDS)
            _in_hand.remove(describe)
            _show(descriptor, "")

    reporter = threading.Thread(target=report, name="headrace progress", daemon=True)
    try:
        if descriptor is not None:
            with suppress(RuntimeError):  # no thread can be had
                reporter.start()
        yield
    finally:
        ended.set()
        if reporter.is_alive():
            reporter.join()
