"""Leaving no process behind, even if the launcher is killed.

The warden is this file, run as a program. It leads the job's process group, and waits for the launcher to go.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)

_TERMINATING_SECONDS, _KILLING_SECONDS = 2, 10
_POLL_SECONDS = 0.02


class Warden:
    def __init__(self) -> None:
        self.mark = f"HEADRACE_JOB_{os.urandom(8).hex()}"
        """The name of a variable, by which processes that leave the group are still known."""
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, self.mark],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=_lead_group,
        )

    def join_group(self) -> None:
        """For a child, between fork and exec."""
        os.setpgid(0, self._process.pid)

    def send(self, number: int) -> None:
        """To the whole group, as a terminal would."""
        _send(-self._process.pid, number)

    def end_all(self) -> None:
        _end_all(self._process.pid, self.mark)
        self._process.communicate()


def _lead_group() -> None:
    os.setpgid(0, 0)
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _send(target: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(target, number)
        os.kill(target, signal.SIGCONT)  # a stopped process would not act on it


def _end_all(warden: int, mark: str) -> None:
    for process in _survivors(warden, mark):
        _send(process, signal.SIGTERM)
    began = time.monotonic()
    while (survivors := _survivors(warden, mark)) and (waited := time.monotonic() - began) < _KILLING_SECONDS:
        for process in survivors if waited > _TERMINATING_SECONDS else ():
            _send(process, signal.SIGKILL)
        time.sleep(_POLL_SECONDS)
    _send(-warden, signal.SIGKILL)  # the warden itself, and the rest where there is no /proc


def _survivors(warden: int, mark: str) -> list[int]:
    try:
        _, _, beginning = _status(warden)
    except OSError:
        return []
    found = []
    for process in (int(name) for name in os.listdir("/proc") if name.isdecimal()):
        with suppress(OSError):
            is_alive, group, started = _status(process)
            may_be_ours = is_alive and process != warden and started >= beginning
            if may_be_ours and (group == warden or f"{mark}=".encode() in _read(process, "environ")):
                found.append(process)
    return found


def _status(process: int) -> tuple[bool, int, int]:
    """Whether any of its threads is alive, its group, and when it started."""
    fields = _read(process, "stat").rpartition(b")")[2].split()
    if not fields:
        raise ProcessLookupError
    return fields[0] != b"Z" or int(fields[17]) > 1, int(fields[2]), int(fields[19])


def _read(process: int, name: str) -> bytes:
    with open(f"/proc/{process}/{name}", "rb") as file:
        return file.read()


if __name__ == "__main__":
    sys.stdin.read()  # which ends only when the launcher has gone
    _end_all(os.getpid(), sys.argv[1])
