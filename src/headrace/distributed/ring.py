"""Collectives among a job's ranks. MPI moves the data; this adds overlap, deadlines and ranks that finish early."""

import json
import os
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace.distributed.collectives import Collective, Kind
from headrace.distributed.exits import on_exit
from headrace.distributed.job import current_job
from headrace.distributed.mpi import end_world, mpi, start_world, unlink_shared_memory
from headrace.distributed.roll_call import RollCall
from headrace.errors import PeerError, user_line
from headrace.runtime.scope import Array

_BURST = 32
"""MPI takes one step of a collective for each call."""
_EAGER_SECONDS = 0.1
"""A rank polls at full speed for so long, and then at the pace of the background."""
_BACKGROUND_SECONDS = 0.001
_UNMATCHED_SECONDS = 0.005
"""The pace of the background until every rank has begun the collective. Each poll takes time from the step."""
_IDLE_SECONDS = 0.25
_LAST_WORDS_SECONDS = 0.2
_MOST_ELEMENTS = 2**30
"""MPI before version 4 counts in 32 bits."""


@dataclass(eq=False)
class Pending:
    """A collective that has begun."""

    result: Array
    collective: Collective | None = None
    requests: Sequence[Any] = ()
    """That of the header, and that of the data."""
    header: Array | None = None
    number: int = 0


class Ring:
    """Every rank must begin the same collectives in the same order. This class is a ring of one, which needs no MPI."""

    rank, size = 0, 1

    def begin(self, kind: Kind, flat: Array, root: int = 0, label: str = "") -> Pending:
        """It takes over `flat`, a vector, and goes on in the background. `label` tells like collectives apart."""
        return Pending(flat[None] if kind == Kind.GATHER else flat)

    def wait(self, pending: Pending) -> Array:
        return pending.result

    def reduce(self, array: Array, kind: Kind = Kind.SUM, root: int = 0, label: str = "") -> Array:
        flat = np.array(array, order="C").reshape(-1)
        for start in range(0, max(len(flat), 1), _MOST_ELEMENTS):
            self.wait(self.begin(kind, flat[start : start + _MOST_ELEMENTS], root, label))
        return flat.reshape(np.shape(array))

    def broadcast(self, array: Array, root: int = 0, label: str = "") -> Array:
        if not 0 <= root < self.size:
            raise user_line().error(f"cannot broadcast from rank {root} of {self.size}")
        return self.reduce(array, Kind.BROADCAST, root, label)

    def gather(self, array: Array, label: str = "") -> list[Array]:
        """Each rank's array. They may differ in their first axis, and that of a rank which has finished is empty."""
        lengths = self.wait(self.begin(Kind.GATHER, np.array([len(array)], np.int64), label=label))[:, 0]
        padded = np.zeros((lengths.max(), *array.shape[1:]), array.dtype)
        padded[: len(array)] = array
        rows = self.wait(self.begin(Kind.GATHER, padded.reshape(-1), label=label))
        return [row.reshape(padded.shape)[:length] for row, length in zip(rows, lengths)]

    def gather_json(self, gift: Any, label: str = "") -> list[Any]:
        """What each rank that has not finished brought. mpi4py's own would pickle it."""
        texts = self.gather(np.frombuffer(json.dumps(gift).encode(), np.uint8), label)
        return [json.loads(text.tobytes()) for text in texts if len(text)]

    def barrier(self) -> None:
        self.reduce(np.zeros(1, np.int64), label="barrier")

    def leave(self) -> None:
        """Take part, with nothing to give, until every rank has finished. The process's exit does this too."""


class MpiRing(Ring):
    """Beside each collective goes a tiny one of its description, which shows a mismatch, and guides finished ranks."""

    def __init__(self) -> None:
        world = mpi().COMM_WORLD
        self.rank, self.size = world.rank, world.size
        self._headers, self._data, control = (world.Dup() for _ in range(3))
        for communicator in (self._headers, self._data, control):
            communicator.Set_errhandler(mpi().ERRORS_RETURN)
        self._spans_machines = world.Split_type(mpi().COMM_TYPE_SHARED).size < self.size
        unlink_shared_memory()
        self._begun = 0
        self._roll_call = RollCall(control, lambda: self._begun)
        self._in_flight: list[Pending] = []
        self._lock, self._has_work = threading.Lock(), threading.Event()
        self._ended: str | None = None
        threading.Thread(target=self._keep_moving, name="headrace-ring", daemon=True).start()
        on_exit(lambda is_well: self.leave() if is_well else self._break_off(f"rank {self.rank} failed"))

    def begin(self, kind: Kind, flat: Array, root: int = 0, label: str = "") -> Pending:
        code = zlib.crc32(label.encode(errors="backslashreplace"))
        collective = Collective(int(kind), ord(np.dtype(flat.dtype.name).char), len(flat), root, code)
        return self._begin(collective.header(), collective, flat)

    def wait(self, pending: Pending) -> Array:
        self._wait(pending)
        return pending.result

    @contextmanager
    def whole_step(self) -> Iterator[None]:
        begun = self._begun
        try:
            yield
        except BaseException:
            if self._begun != begun:
                self._break_off(f"rank {self.rank} failed halfway through a step, and so cannot go on with the others")
            raise

    def leave(self) -> None:
        if self._ended is not None:
            return
        while True:
            header = self._wait(self._begin(Collective.blank_header()), is_patient=True)
            if (collective := Collective.in_header(header)) is None:
                break
            if collective.kind == Kind.BROADCAST and collective.root == self.rank:
                self._break_off(reason := f"rank {self.rank} has ended, but another waits for a broadcast from it")
                raise PeerError(reason)
            self._wait(self._begin(None, collective, collective.neutral()), is_patient=True)
        with self._lock:
            self._ended = "this rank has left the ring"
            self._drain()

    def _begin(self, header: Array | None, collective: Collective | None = None, flat: Any = None) -> Pending:
        with self._lock:
            if self._ended is not None:
                raise PeerError(self._ended)
            first = second = mpi().Request()
            if header is not None:
                first = self._headers.Iallreduce(mpi().IN_PLACE, header, mpi().MAX)
                self._begun += 1
            if collective is not None:
                second, flat = collective.begin(self._data, flat)
            self._in_flight.append(pending := Pending(flat, collective, [first, second], header, self._begun - 1))
        if self._spans_machines:
            self._has_work.set()
        return pending

    def _wait(self, pending: Pending, is_patient: bool = False) -> Any:
        """Returns the header."""
        began = time.monotonic()
        try:
            while True:
                with self._lock:
                    if self._ended is not None:
                        raise PeerError(self._ended)
                    if self._advance(pending):
                        return pending.header
                    if is_slow := time.monotonic() - began > _EAGER_SECONDS:
                        self._roll_call.check(pending.number, began, is_patient)
                time.sleep(_BACKGROUND_SECONDS) if is_slow else os.sched_yield()
        except mpi().Exception as error:
            reason = self._culprit(pending, began) or f"MPI failed: {error}"
        except PeerError as error:
            reason = str(error)
        self._break_off(reason)
        raise PeerError(reason if (origin := user_line()).line is None else f"{origin}: {reason}")

    def _advance(self, pending: Pending) -> bool:
        for request, calls in zip(pending.requests, (_BURST // 8, _BURST)):
            if not any(request.Test() for _ in range(calls)):
                return False
            self._require_agreement(pending)
        if pending in self._in_flight:
            self._in_flight.remove(pending)
        return True

    def _require_agreement(self, pending: Pending) -> None:
        if pending.header is None or pending.collective is None:
            return
        if pending.header.tobytes() != pending.collective.header().tobytes():
            raise PeerError(
                f"the ranks are out of step: rank {self.rank} began {pending.collective}, and another something else"
                "\nhint: they need the same model, and the same number of steps before a barrier"
            )

    def _culprit(self, pending: Pending, began: float) -> str | None:
        """MPI does not say whose death broke a collective, but the dead answer no roll call."""
        deadline = time.monotonic() + 9 * self._roll_call.interval
        try:
            while time.monotonic() < deadline:
                with self._lock, suppress(mpi().Exception):
                    self._roll_call.check(pending.number, began)
                time.sleep(_BACKGROUND_SECONDS)
        except PeerError as error:
            return str(error)
        return None

    def _keep_moving(self) -> None:
        """MPI moves data only while it is being called. This thread also answers for a rank that is busy.

        Within one machine a transfer is work for the cores that the step is using, so there it is in no hurry.
        """
        idle_seconds = min(_IDLE_SECONDS, self._roll_call.interval)
        while True:
            if self._spans_machines and (oldest := self._in_flight[:1]):
                time.sleep(min(_UNMATCHED_SECONDS if oldest[0].requests[0] else _BACKGROUND_SECONDS, idle_seconds))
            elif self._has_work.wait(idle_seconds):
                self._has_work.clear()
                continue
            with self._lock:
                if self._ended is not None:
                    return
                try:
                    all(map(self._advance, self._in_flight[:]))
                    self._roll_call.listen()
                except PeerError as error:
                    self._ended = str(error)
                except mpi().Exception as error:
                    self._ended = f"MPI failed: {error}"

    def _break_off(self, reason: str) -> None:
        """MPI_Finalize would wait for the others, so it is never called after this."""
        with self._lock, suppress(mpi().Exception):
            if mpi().Is_finalized():
                return
            self._ended = self._ended or reason
            self._roll_call.announce_failure()
            deadline = time.monotonic() + _LAST_WORDS_SECONDS
            while not self._roll_call.is_quiet and time.monotonic() < deadline:
                self._roll_call.listen(answers=False)

    def _drain(self) -> None:
        """MPI may end only when every message has been received."""
        deadline, barrier = time.monotonic() + 8 * self._roll_call.interval, None
        while barrier is None or not barrier.Test():
            if time.monotonic() > deadline:
                return
            self._roll_call.listen(answers=False)
            if barrier is None and self._roll_call.is_quiet:
                barrier = self._headers.Ibarrier()
        end_world()


_joined: list[MpiRing] = []
_joining = threading.Lock()


def join_ring(rank: int, size: int, endpoints: Sequence[str] = ()) -> Ring:
    """Wait for the other ranks, unless this process has joined them already."""
    with _joining:
        if not _joined and size > 1:
            start_world(rank, size, endpoints or current_job().trainer_endpoints)
            _joined.append(MpiRing())
    ring = _joined[0] if size > 1 else Ring()
    if (ring.rank, ring.size) != (rank, size):
        raise user_line().error(f"this process is rank {ring.rank} of {ring.size}, and cannot be {rank} of {size} too")
    return ring


def whole_step() -> AbstractContextManager[None]:
    """An error after a collective has begun breaks the ring, even if it is caught: the others have taken that step."""
    return _joined[0].whole_step() if _joined else nullcontext()


def current_ring() -> Ring:
    """The one that this process has joined, or else that of its job."""
    if _joined:
        return _joined[0]
    job = current_job()
    return join_ring(job.index, job.trainers)
