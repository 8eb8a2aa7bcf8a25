"""Reading ahead in a thread."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

from headrace.errors import Origin, user_line, working_for

_PATIENCE = 10.0
"""Seconds to wait for a reader to give the item that it was working on when it was stopped."""

_numbers = count()
_passes: "WeakValueDictionary[int, Prefetch]" = WeakValueDictionary()


class Prefetch(Iterator[Any]):
    """One pass over a reader, which starts at once. An error in the reader is raised after the items before it."""

    def __init__(self, reader: Callable[[], Iterable[Any]], size: int, origin: Origin | None = None) -> None:
        """Keeps up to `size` items, or any number if that is 0. Our own errors in the thread name `origin`."""
        self._size = size
        self._ready: deque[Any] = deque()
        self._changed = threading.Condition()
        self._error: BaseException | None = None
        self.has_ended = self._is_holding = False
        _passes[next(_numbers)] = self
        self._thread = threading.Thread(
            target=self._work, args=(reader, origin or user_line()), name="headrace-reader", daemon=True
        )
        self._thread.start()

    def _work(self, reader: Callable[[], Iterable[Any]], origin: Origin) -> None:
        working_for.set(origin)
        failure = None
        try:
            for item in reader():
                with self._changed:
                    if self._is_full():
                        self._is_holding = True
                        self._changed.notify_all()
                        self._changed.wait_for(lambda: self.has_ended or not self._is_full())
                        self._is_holding = False
                    if self.has_ended:
                        return
                    self._ready.append(item)
                    self._changed.notify_all()
        except BaseException as error:
            failure = error
        self._end(failure)

    def _is_full(self) -> bool:
        return 0 < self._size <= len(self._ready)

    def _settle(self) -> None:
        with self._changed:
            while self._size and not (self.has_ended or (self._is_holding and self._is_full())):
                if not self._changed.wait(_PATIENCE):
                    return

    def _end(self, error: BaseException | None) -> None:
        with self._changed:
            if not self.has_ended:
                self.has_ended, self._error = True, error
            self._changed.notify_all()

    def waiting(self) -> int:
        """How many items are ready."""
        return len(self._ready)

    def wait(self, seconds: float | None = None) -> bool:
        """Whether `next` can answer at once, within that time."""
        with self._changed:
            return self._changed.wait_for(lambda: self.has_ended or bool(self._ready), seconds)

    def __next__(self) -> Any:
        with self._changed:
            self.wait()
            if not self._ready:
                raise self._error or StopIteration
            self._changed.notify_all()
            return self._ready.popleft()

    def close(self) -> None:
        """Drop what is ready, and have the thread end when the reader next gives an item."""
        with self._changed:
            self._end(None)
            self._ready.clear()

    def join(self) -> None:
        """Close, and wait for the thread, so that two passes do not use a reader's state at once.

        A reader that is stuck is left behind. It can add nothing to another pass.
        """
        self.close()
        if self._thread is not threading.current_thread():
            self._thread.join(_PATIENCE)


def mark() -> int:
    """Two that differ by more than 1 have a new pass between them."""
    return next(_numbers)


def settle() -> None:
    """Wait until each thread has read as far ahead as it may, which is equally far in every run."""
    settled: set[Prefetch | None] = {None}
    # Oldest first, since a pass is older than those that it reads from.
    while each := next((x for x in (found() for found in _passes.valuerefs()) if x not in settled), None):
        each._settle()
        settled.add(each)
