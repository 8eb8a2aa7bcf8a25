"""Caps on the time and memory that one input may take. They need Linux."""

import resource
import signal
import time
from contextlib import contextmanager
from pathlib import Path

CPU_SECONDS = 4
MEMORY_BYTES = 512 << 20
_LAST_CPU_SECONDS = 20
"""Native code does not hear the first alarm. This one kills the process."""
_IDLE_SECONDS = 300


class TooSlow(BaseException):
    """Not an Exception, which a reader might catch."""


def _ring(*_):
    raise TooSlow(f"it took over {CPU_SECONDS} s")


def _set_limit(kind, limit):
    resource.setrlimit(kind, (limit, resource.getrlimit(kind)[1]))


@contextmanager
def limited():
    """Beyond what the process has used already."""
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before = {kind: resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_CPU)}
    _set_limit(resource.RLIMIT_CORE, 0)
    _set_limit(resource.RLIMIT_AS, used + MEMORY_BYTES)
    _set_limit(resource.RLIMIT_CPU, int(time.process_time()) + _LAST_CPU_SECONDS)
    signal.signal(signal.SIGVTALRM, _ring)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    signal.alarm(_IDLE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.alarm(0)
        for kind, limit in before.items():
            _set_limit(kind, limit)
