"""Taking leave of the other processes when this one ends, and telling a good end from a bad one."""

import os
import sys
import threading
from collections.abc import Callable

_statuses: list[object] = []


def note_exit_status(status: object) -> None:
    """For whatever runs the script and sees its SystemExit, of which Python keeps no record."""
    _statuses.append(status)


def may_be_failing(harmless: type[BaseException]) -> bool:
    """Whether the caller runs because of an error, which may yet end the script."""
    if isinstance(error := sys.exc_info()[1], SystemExit):
        note_exit_status(error.code)
        return bool(error.code)
    return error is not None and not isinstance(error, harmless)


def on_exit(function: Callable[[bool], None]) -> None:
    """Call it with whether the script ended well. The latest is called first, and none in a forked child."""
    import concurrent.futures.thread  # noqa: F401 - now, so that its pools shut down after this

    process = os.getpid()

    def call() -> None:
        if os.getpid() != process:
            return
        was_raised = hasattr(sys, "last_value") and not hasattr(sys, "ps1")  # a prompt outlives its errors
        try:
            function(not was_raised and not any(_statuses))
        except Exception as error:  # Python would report it and still exit with 0
            print(f"headrace: {error}", file=sys.stderr, flush=True)
            sys.stdout.flush()
            os._exit(1)

    # By the time of `atexit`, thread pools have shut down and no thread can start.
    threading._register_atexit(call)  # type: ignore[attr-defined]
