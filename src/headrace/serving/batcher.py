"""A model's queue, and the thread that runs what has gathered in it. Nothing waits for a batch to fill."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from headrace.serving.metrics import ModelMetrics
from headrace.serving.protocol import Answer, Refusal, Request, Status
from headrace.serving.settings import Settings
from headrace.serving.signature import Tensors
from headrace.serving.version import Version, Work

log = logging.getLogger(__package__)

_WORTH_A_BATCH, _FADING = 8, 0.99


@dataclass(eq=False, slots=True)
class _Job:
    request: Request
    version: Version
    work: Work
    done: asyncio.Future[Tensors | Refusal]
    arrived: float


class Batcher:
    def __init__(self, name: str, version: Version, settings: Settings, metrics: ModelMetrics) -> None:
        self.version = version
        """It may be replaced at any time."""
        self._name, self._settings, self._metrics = name, settings, metrics
        self._waiting: deque[_Job] = deque()
        self._changed = threading.Condition(threading.Lock())
        self._is_running = self._is_closed = False
        self._paused_until = 0.0
        self._crowd = 0.0
        """The most requests that have been running or waiting at once, lately."""
        metrics.queued.set_function(self._waiting.__len__)
        threading.Thread(target=self._work, name=f"headrace serve {name}", daemon=True).start()

    def check_room(self) -> None:
        if len(self._waiting) >= self._settings.max_queue:
            raise Refusal(f"the queue of {self._name} is full", Status.RESOURCE_EXHAUSTED)

    async def answer(self, request: Request) -> Answer:
        self.check_room()
        version, done = self.version, asyncio.get_running_loop().create_future()
        job = _Job(request, version, version.accept(request), done, time.monotonic())
        with self._changed:
            if self._is_closed:
                raise Refusal(f"{self._name} has been removed", Status.NOT_FOUND)
            self._waiting.append(job)
            if len(self._waiting) == 1:  # once the loop has taken in whatever else has arrived already
                done.get_loop().call_soon(self._wake)
        try:
            outcome = await job.done
        except asyncio.CancelledError:  # its client has gone
            with self._changed, suppress(ValueError):
                self._waiting.remove(job)
            raise
        if isinstance(outcome, Refusal):
            raise Refusal(str(outcome), outcome.status)  # a new one, or its traceback would make a cycle of the job
        return Answer(job.version.name, job.version.signature.named(outcome, request.outputs))

    @contextmanager
    def paused(self, seconds: float) -> Iterator[None]:
        """No batch runs during the block, or during its first so many seconds."""
        with self._changed:
            self._paused_until = float("inf")
            self._changed.wait_for(lambda: not self._is_running)
            self._paused_until = time.monotonic() + seconds
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._paused_until = 0
                self._changed.notify_all()

    def close(self) -> None:
        """What is waiting is still answered."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _work(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        with self._changed:
            self._is_running = False
            if self._paused_until:
                self._changed.notify_all()
            while (pause := self._paused_until - time.monotonic()) > 0 or not self._waiting:
                if self._is_closed and not self._waiting:
                    return False
                self._changed.wait(min(pause, 1) if pause > 0 else None)
            self._is_running, began = True, time.monotonic()
            late, batch = self._take(began)
        if late:
            _deliver(late, [Refusal("its timeout passed in the queue", Status.DEADLINE_EXCEEDED)] * len(late))
        if batch:
            version, reason = batch[0].version, batch[0].version.unbatched_because
            outcomes = version.run([job.work for job in batch])
            self._metrics.ran(len(batch), began - batch[0].arrived, time.monotonic() - began)
            self._crowd = max(len(batch) + len(self._waiting), self._crowd * _FADING)
            _deliver(batch, outcomes)
            if version.unbatched_because != reason:
                log.warning("%s is no longer batched: %s", self._name, version.unbatched_because)
        return True

    def _take(self, now: float) -> tuple[list[_Job], list[_Job]]:
        """Those that have waited too long; and the oldest, with as many of its kind as fit."""
        late: list[_Job] = []
        batch: list[_Job] = []
        passed: list[_Job] = []
        items, size = self._settings.max_batch, self._settings.max_request_bytes
        # Clients that are answered together come back together. In two halves, one runs while the other is read.
        most = max(self._crowd / 2, _WORTH_A_BATCH)
        while self._waiting and items > 0 and len(batch) < most:
            job = self._waiting.popleft()
            if job.version is not self.version:
                with suppress(Refusal):  # the version that took it can still answer it
                    job.version, job.work = self.version, self.version.accept(job.request)
            count = self._settings.max_batch if job.work.kind is None else job.work.counts[0]
            if job.request.patience is not None and now - job.arrived > job.request.patience:
                late.append(job)
            elif not batch or (_are_alike(job, batch[0]) and count <= items and job.request.size <= size):
                batch.append(job)
                items, size = items - count, size - job.request.size
            else:
                passed.append(job)
        self._waiting.extendleft(reversed(passed))
        return late, batch


def _are_alike(a: _Job, b: _Job) -> bool:
    return a.version is b.version and a.work.kind == b.work.kind


def _deliver(jobs: Sequence[_Job], outcomes: Sequence[Tensors | Refusal]) -> None:
    def finish() -> None:
        for job, outcome in zip(jobs, outcomes):
            if not job.done.done():
                job.done.set_result(outcome)

    with suppress(RuntimeError):  # the server has stopped
        jobs[0].done.get_loop().call_soon_threadsafe(finish)
