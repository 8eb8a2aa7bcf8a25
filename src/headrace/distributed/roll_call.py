"""Finding out which rank the others are waiting for. MPI itself would wait for ever, and name nobody."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace.distributed import settings
from headrace.distributed.mpi import mpi
from headrace.distributed.roster import lateness, named, silence
from headrace.errors import PeerError

_QUESTION, _ANSWER = 0, 1
_FAILED = -1
_CALLS_IN_A_TIMEOUT = 8


class RollCall:
    """A rank that has waited a while asks the others how many collectives they have begun. It is not thread-safe."""

    def __init__(self, communicator: Any, begun: Callable[[], int]) -> None:
        self._communicator, self._begun = communicator, begun
        self._others = [rank for rank in range(communicator.size) if rank != communicator.rank]
        self._timeout, self._patience = settings.timeout(), settings.patience()
        self.interval = self._timeout / _CALLS_IN_A_TIMEOUT
        self._asked = 0.0
        self._heard = dict.fromkeys(self._others, 0.0)
        self._counts = dict.fromkeys(self._others, 0)
        self._sending: list[tuple[Any, Any]] = []

    def listen(self, answers: bool = True) -> None:
        status, count = mpi().Status(), np.zeros(1, np.int64)
        while self._communicator.Iprobe(status=status):
            self._communicator.Recv(count, status.source, status.tag)
            self._heard[status.source], self._counts[status.source] = time.monotonic(), int(count[0])
            if status.tag == _QUESTION and answers:
                self._send(status.source, _ANSWER, self._begun())
        self._sending = [each for each in self._sending if not each[0].Test()]

    def check(self, number: int, since: float, is_patient: bool = False) -> None:
        """Raise PeerError if this rank has waited too long for the collective of that number."""
        now = time.monotonic()
        self.listen()
        if failed := [rank for rank, count in self._counts.items() if count == _FAILED]:
            raise PeerError(f"{named('rank', failed)} failed")
        if now - max(since, self._asked) > self.interval:
            self._asked = now
            for rank in self._others:
                self._send(rank, _QUESTION, self._begun())
        silent = [rank for rank, heard in self._heard.items() if now - max(heard, since) > self._timeout]
        if silent:
            raise PeerError(silence(named("rank", silent)))
        if now - since > self._patience and not is_patient:
            late = [rank for rank, count in self._counts.items() if count <= number]
            raise PeerError(lateness(named("rank", late or self._others)))

    def announce_failure(self) -> None:
        for rank in self._others:
            self._send(rank, _ANSWER, _FAILED)

    @property
    def is_quiet(self) -> bool:
        """Whether all that it sent has been received."""
        return not self._sending

    def _send(self, rank: int, tag: int, count: int) -> None:
        content = np.array([count], np.int64)
        self._sending.append((self._communicator.Issend(content, rank, tag), content))
