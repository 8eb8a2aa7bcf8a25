"""`headrace run --profile`."""

import atexit
import os
import sys
from pathlib import Path

from headrace.runtime.profiling import Profile

TRACE_FILE = "headrace-trace.json"


def profile_until_exit() -> None:
    """The report comes after the script's threads have ended, however the script did."""
    profile, pid, path = Profile(), os.getpid(), Path(TRACE_FILE).absolute()

    def report() -> None:
        if os.getpid() != pid:
            return
        profile.stop()
        print(f"\n{profile.table()}\n", file=sys.stderr)
        try:
            profile.write_trace(path)
        except OSError as error:
            print(f"headrace: cannot write the trace to {path}: {error.strerror}", file=sys.stderr)
        else:
            print(f"The trace is in {path}, for https://ui.perfetto.dev", file=sys.stderr)

    atexit.register(report)
    profile.start()
