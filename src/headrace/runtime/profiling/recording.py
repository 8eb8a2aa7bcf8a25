"""Times what every thread does while anyone is listening. Logs are read only when full or asked for."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from headrace.runtime.plan import Header, Status
from headrace.runtime.profiling.rows import Activity
from headrace.runtime.profiling.task_log import Listing, TaskLog, Tasks, now

_MOST_LOGS = 16


class Listener(Protocol):
    steps: int

    def add_tasks(self, tasks: Tasks) -> None: ...

    def add_span(self, activity: Activity, start: int, end: int) -> None: ...


class Recorder:
    def __init__(self) -> None:
        self.listeners: list[Listener] = []
        self._logs: list[TaskLog] = []
        self._lock = threading.RLock()
        self._busy_threads: set[int] = set()
        self._idle_since = 0

    @contextmanager
    def settled(self) -> Iterator[None]:
        """In this block the listeners have heard everything so far, and hear nothing more."""
        with self._lock:
            with self.span(Activity.PROFILER):
                for log in self._logs:
                    self._read(log)
            self._logs = [log for log in self._logs if log.is_lent]
            yield
            self._idle_since = now()

    @contextmanager
    def span(self, activity: Activity) -> Iterator[None]:
        """A span inside another counts as that one. Time in which no thread is in any counts as Python's."""
        thread = threading.get_ident()
        if not self.listeners or thread in self._busy_threads:
            yield
            return
        start = now()
        try:
            with self._lock:
                if not self._busy_threads:
                    self._announce(Activity.PYTHON, self._idle_since, start)
                self._busy_threads.add(thread)
            yield
        finally:
            with self._lock:
                self._busy_threads.discard(thread)
                self._idle_since = now()
                self._announce(activity, start, self._idle_since)

    def run(self, runner: Callable[[int], int], listing: Listing, words: Any, frame: int) -> int:
        """`runner(frame)`, with a log in the frame's `words`."""

        def walk(log: TaskLog) -> int:
            try:
                words[Header.LOG] = log.address
                return runner(frame)
            finally:
                words[Header.LOG] = 0

        return self.logged(walk, listing)

    def logged(self, walk: Callable[[TaskLog], int], listing: Listing) -> int:
        """`walk` runs some of a step, notes its tasks in the log, and returns a `Status`."""
        log = self._lend(listing)
        try:
            with self.span(Activity.STEP):
                status = walk(log)
        finally:
            with self._lock:
                log.take_back()
        with self._lock:
            for listener in self.listeners:
                listener.steps += status == Status.DONE
        return status

    def _lend(self, listing: Listing) -> TaskLog:
        with self._lock:
            log = next((log for log in self._logs if log.listing is listing and not log.is_lent), None)
            if log is None or log.is_full:
                with self.span(Activity.PROFILER):
                    log = self._new_log(listing) if log is None else log
                    self._read(log)
                    log.renew()
            log.is_lent = True
            return log

    def _new_log(self, listing: Listing) -> TaskLog:
        for old in [log for log in self._logs if not log.is_lent][:-_MOST_LOGS]:
            self._read(old)
            self._logs.remove(old)
        self._logs.append(TaskLog(listing))
        return self._logs[-1]

    def _read(self, log: TaskLog) -> None:
        if (tasks := log.read()) is not None:
            for listener in self.listeners:
                listener.add_tasks(tasks)

    def _announce(self, activity: Activity, start: int, end: int) -> None:
        for listener in self.listeners:
            listener.add_span(activity, start, end)


recorder = Recorder()
# A child is not profiled, and may have inherited the lock from a thread that it lacks.
os.register_at_fork(after_in_child=lambda: Recorder.__init__(recorder))
