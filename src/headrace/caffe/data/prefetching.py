"""Making batches in the background, and the base of the layers that do so."""

import copy
import os
import threading
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from headrace.caffe.blobs import Blob
from headrace.caffe.layer import Layer
from headrace.caffe.logs import logger
from headrace.errors import OperandError
from headrace.graph import require
from headrace.runtime.scope import Array

Batch = Sequence[Array]
"""A fresh float32 array for each top."""

_MOST_SECONDS_TO_STOP = 5


class Prefetcher:
    """Keeps `depth` batches ready. The first is made at once, and the thread starts when that is taken."""

    def __init__(self, batches: Iterator[Batch], depth: int) -> None:
        self._batches, self._depth = batches, depth
        self.ready = deque([next(batches)])
        self._error: Exception | None = None
        self._is_stopped = False
        self.forget_thread()
        _prefetchers.add(self)

    def forget_thread(self) -> None:
        self._thread: threading.Thread | None = None
        self._changed, self.busy = threading.Condition(), threading.RLock()

    def take(self) -> Batch:
        """An error comes in the place of the batch that it spoilt, and of every later one."""
        with self._changed:
            if self._thread is None and not self._is_stopped:
                self._thread = threading.Thread(target=self._work, name="caffe prefetch", daemon=True)
                self._thread.start()
            self._changed.wait_for(lambda: self.ready or self._error or self._is_stopped)
            if self.ready:
                self._changed.notify_all()
                return self.ready.popleft()
        if self._error is None:
            raise OperandError("has stopped reading, since Python is exiting")
        raise copy.copy(self._error) from self._error  # a copy, or its traceback would keep the net alive

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join(_MOST_SECONDS_TO_STOP)  # the collector may call this under a lock that the thread needs
        self._batches, self._error = iter(()), None

    def _work(self) -> None:
        while self._error is None:
            with self._changed:
                self._changed.wait_for(lambda: len(self.ready) < self._depth or self._is_stopped)
            if self._is_stopped:
                return
            with self.busy:
                try:
                    self.ready.append(next(self._batches))
                except Exception as error:
                    self._error = error
            with self._changed:
                self._changed.notify_all()


_prefetchers: weakref.WeakSet[Prefetcher] = weakref.WeakSet()


def pause_for_forks() -> None:
    """Fork only between batches, so that a child can go on with a thread of its own.

    The latest hook runs first. So call this again after importing a library that takes its own lock for a fork.
    """
    forking = threading.local()

    def pause() -> None:
        forking.locks = ExitStack()
        for each in list(_prefetchers):
            forking.locks.enter_context(each.busy)

    def start_afresh() -> None:
        for each in list(_prefetchers):
            each.forget_thread()

    os.register_at_fork(before=pause, after_in_parent=lambda: forking.locks.close(), after_in_child=start_afresh)


pause_for_forks()


class PrefetchingLayer(Layer):
    def batches(self) -> Iterator[Batch]:
        """Endless. It must not refer to the layer, since it is stopped when nothing does."""
        raise NotImplementedError

    def setup(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        depth = self._spec.data_param.prefetch  # where Caffe has it for every type
        require(depth > 0, "needs a prefetch of at least 1")
        self._prefetcher = Prefetcher(self.batches(), depth)
        weakref.finalize(self, self._prefetcher.stop)
        for blob, array in zip(top, self._prefetcher.ready[0]):
            blob.reshape(*array.shape)
        logger.info("output data size: %s", ",".join(map(str, top[0].shape)))

    def forward(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        for blob, array in zip(top, self._prefetcher.take()):
            blob._data.put(array)
