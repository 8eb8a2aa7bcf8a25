"""Running a job's processes on this machine until they have all ended, or one has failed."""

import math
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from headrace.distributed import settings
from headrace.distributed.launching.layout import Member
from headrace.distributed.launching.relay import Relay
from headrace.distributed.launching.warden import ENDING_SIGNALS, Warden
from headrace.distributed.settings import RESTARTS
from headrace.errors import ProgramError

_LAST_WORDS_SECONDS = 2
_INTERRUPTED_SECONDS = 10
_SERVERS_SECONDS = 30
_POLL_SECONDS = 0.1
"""Python runs a signal's handler only when this thread wakes."""


@dataclass(frozen=True)
class Logs:
    folder: Path
    appends: bool = False


@dataclass(frozen=True)
class Ending:
    status: int
    cause: str = ""
    """The failure, if it is one that a restart may mend."""
    signal_number: int | None = None
    """What the launcher itself was sent."""

    def conclude(self) -> int:
        """The launcher's exit status, unless it dies here: a shell stops its loop only for a command that did."""
        if self.signal_number is not None:
            signal.raise_signal(self.signal_number)
        return self.status


class Supervisor(ExitStack):
    """Leaving its `with` block ends every process, and then says what went wrong.

    Other threads and signal handlers only post events. The thread in `watch` acts on them, in order.
    """

    def __init__(self, command: Sequence[str], logs: Logs | None) -> None:
        super().__init__()
        self._command, self._logs = command, logs
        self._servers_seconds = settings.timeout() if os.environ.get("HEADRACE_TIMEOUT") else _SERVERS_SECONDS
        self._events = SimpleQueue[Callable[[], None]]()
        self._running: list[Member] = []
        self._deadline = math.inf
        self._complaints: list[str] = []
        self._signal: int | None = None
        self._is_interrupted = False
        self._output_failure: tuple[str, int] | None = None
        self.status = 0
        self.relay = Relay(self._on_output_error)

    def __enter__(self) -> "Supervisor":
        if self._logs is not None:
            try:
                self._logs.folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise ProgramError(f"cannot make the folder for logs, {self._logs.folder}: {error.strerror}") from None
        self.warden = Warden()
        self.callback(self._conclude)
        for number in ENDING_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._note_signal)
                self.callback(signal.signal, number, signal.SIG_DFL)
        self.callback(self.warden.end_all)
        return self

    def start(
        self,
        member: Member,
        environment: Mapping[str, str],
        descriptors: Sequence[int] = (),
        on_end: Callable[[], None] = lambda: None,
    ) -> "subprocess.Popen[bytes]":
        """`on_end` is called if it ends well."""
        try:
            with ExitStack() as stack:
                output: Any = subprocess.PIPE
                if self._logs is not None:
                    path = self._logs.folder / member.log_name
                    appends = self._logs.appends or environment.get(RESTARTS, "0") != "0"
                    output = stack.enter_context(path.open("ab" if appends else "wb"))
                process = subprocess.Popen(
                    self._command,
                    env={**environment, **member.variables, "PYTHONUNBUFFERED": "1", self.warden.mark: "1"},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=descriptors,
                    preexec_fn=self.warden.join_group,
                )
        except OSError as error:
            raise ProgramError(f"cannot start {member.name}: {error}") from None
        for source, target in ((process.stdout, 1), (process.stderr, 2)):
            if source is not None:
                self.relay.copy(source, target, member.name)
        self._running.append(member)

        def wait() -> None:
            self._events.put(partial(self._on_exit, member, process.wait(), on_end))

        threading.Thread(target=wait, name="headrace-waiter", daemon=True).start()
        return process

    def fail(self, reason: str, status: int = 1) -> None:
        """From any thread. It is passed over if the job is ending already, being only a consequence."""
        self._events.put(lambda: None if self.status else self._on_failure(reason, status))

    def note_trainers_finished(self) -> None:
        """From any thread."""
        self._events.put(lambda: self._end_within(self._servers_seconds))

    def watch(self) -> None:
        while self._running and time.monotonic() < self._deadline:
            with suppress(Empty):
                self._events.get(timeout=_POLL_SECONDS)()
        if self._running and not self.status:
            names = ", ".join(member.name for member in self._running)
            self._complaints.append(f"ended {names}, still running {self._servers_seconds:g} s after the last trainer")

    def ending(self) -> Ending:
        """After the `with` block."""
        if self._signal is not None:
            return Ending(self.status or 128 + self._signal, signal_number=self._signal)
        return Ending(self.status, self._complaints[0] if self.status and self._output_failure is None else "")

    def _note_signal(self, number: int, _: object) -> None:
        self._signal = number  # at once, since it may come too late for `watch`
        self._events.put(partial(self._on_signal, number))

    def _on_exit(self, member: Member, status: int, on_end: Callable[[], None]) -> None:
        self._running.remove(member)
        if status == 0:
            on_end()
            if not member.is_server and all(each.is_server for each in self._running):
                self._end_within(self._servers_seconds)
        elif self._signal is None:
            fate = f"exited with status {status}" if status > 0 else f"was killed by {_signal_name(-status)}"
            where = "" if self._logs is None else f": see {self._logs.folder / member.log_name}"
            self._on_failure(f"{member.name} {fate}{where}", status if status > 0 else 128 - status)

    def _on_failure(self, reason: str, status: int) -> None:
        self._complaints.append(f"then {reason}" if self.status else reason)
        self.status = self.status or status
        self._end_within(_LAST_WORDS_SECONDS)

    def _on_signal(self, number: int) -> None:
        self.warden.send(number)
        self._end_within(0 if self._is_interrupted else _INTERRUPTED_SECONDS)
        self._is_interrupted, self.status = True, self.status or 128 + number

    def _on_output_error(self, error: OSError) -> None:
        status = 128 + signal.SIGPIPE if isinstance(error, BrokenPipeError) else 1
        self._output_failure = f"cannot write the job's output: {error.strerror}", status
        self.fail(*self._output_failure)

    def _end_within(self, seconds: float) -> None:
        self._deadline = min(self._deadline, time.monotonic() + seconds)

    def _conclude(self) -> None:
        self.relay.finish()
        if not self.status and self._output_failure is not None:  # too late for `watch`
            self._on_failure(*self._output_failure)
        for complaint in self._complaints:
            self.relay.say(complaint)


def _signal_name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")
