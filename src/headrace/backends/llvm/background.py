"""A thread on which LLVM generates code while Python prepares more. LLVM has one lock, so a second would not help."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

_SWITCH_SECONDS = 1e-4
"""A module takes dozens of calls to LLVM, and after each the thread waits this long for the GIL."""


class Background:
    """Jobs run in order, and by the end of the `with` block they are done or abandoned and the thread has gone."""

    def __init__(self, use_thread: bool) -> None:
        self.added = self.done = 0
        self._jobs: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="headrace compiler") if use_thread else None
        self._finished = threading.Event()
        self._abandoned = False
        self._error: Exception | None = None

    def __enter__(self) -> "Background":
        thread, self._thread = self._thread, None
        self._switch_seconds = sys.getswitchinterval()
        if thread is not None:
            with suppress(RuntimeError):  # no thread can be had, as when Python is shutting down
                thread.start()
                self._thread = thread
                sys.setswitchinterval(_SWITCH_SECONDS)
        return self

    def add(self, job: Callable[[], object]) -> None:
        self.added += 1
        if self._thread is None:
            self._do(job)
        else:
            self._jobs.put(job)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._thread is None:
            return
        try:
            self._abandoned = kind is not None
            self._jobs.put(None)
            self._finished.wait()  # a `join` that Ctrl-C interrupts would take the thread for finished
        finally:
            self._abandoned = True
            sys.setswitchinterval(self._switch_seconds)
            self._thread.join()
        if self._error is not None and kind is None:
            raise self._error

    def _do(self, job: Callable[[], object]) -> None:
        job()
        self.done += 1

    def _work(self) -> None:
        try:
            while (job := self._jobs.get()) is not None and not self._abandoned:
                self._do(job)
        except Exception as error:
            self._error = error
        finally:
            self._finished.set()
