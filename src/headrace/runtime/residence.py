"""Memory on a GPU, and the copies there of what scopes hold."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from headrace.errors import user_line
from headrace.runtime.accelerator import Driver, drivers_owner
from headrace.runtime.scope import ALIGNMENT, Array, Storage, address_of, aligned_empty

_FIRST_ARENA_BYTES = 8 << 20


class Memory:
    def __init__(self, gpu: Residence, size: int) -> None:
        self.gpu, self.size = gpu, size
        with gpu.finding_room(f"another {size / 1e6:,.1f} MB"):
            self.handle = gpu.driver.allocate(max(size, ALIGNMENT))
        self.version = -1
        """Of the storage that it is a copy of."""

    @cached_property
    def _shadow(self) -> Array:
        """Where the processor works on parts of it. Pages that are never touched cost nothing."""
        return aligned_empty((self.size + 1,), np.dtype("uint8"))

    def on_host(self, start: int) -> int:
        return address_of(self._shadow) + start

    def to_host(self, start: int, size: int) -> None:
        self.read(self._shadow[start : start + size], start)

    def from_host(self, start: int, size: int) -> None:
        self.write(self._shadow[start : start + size], start)

    def read(self, array: Array, start: int = 0) -> None:
        if array.size:
            with self.gpu:
                self.gpu.driver.download((self.handle, start), array)

    def write(self, array: Array, start: int = 0) -> None:
        if array.size:
            self.gpu.driver.upload((self.handle, start), array)


class Residence:
    """What all the plans on one device share. Whoever uses the device holds this, as a lock."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._lock = threading.RLock()
        self.arena = Memory(self, _FIRST_ARENA_BYTES)
        self.failed = self.holding(np.zeros(1, np.int32))
        self.may_have_failed = False
        """Whether a kernel that sets that word has run since it was read."""
        self.prepared: WeakKeyDictionary[object, tuple[object, Callable[[], None]]] = WeakKeyDictionary()
        """For some launches: what they were prepared for, and how to start them. That keeps the arena alive."""

    def __enter__(self) -> None:
        drivers_owner.claim()
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    @contextmanager
    def finding_room(self, what: str) -> Iterator[None]:
        try:
            yield
        except MemoryError as error:
            message = f"{self.driver.name} has no room for {what}: {error}"
            raise user_line().error(message, "use a smaller batch, or run on the CPU") from None

    def holding(self, array: Array) -> Memory:
        memory = Memory(self, array.nbytes)
        memory.write(array)
        return memory

    def reserve(self, size: int) -> None:
        """The old arena goes before the new one is made."""
        if size > self.arena.size:
            self.driver.finish()
            self.prepared.clear()
            self.arena.handle, self.arena.size = None, -1
            self.arena = Memory(self, max(-(-size // ALIGNMENT) * ALIGNMENT, _FIRST_ARENA_BYTES))

    def has_failed(self) -> bool:
        """Since it was last asked."""
        word = np.zeros(1, np.int32)
        if self.may_have_failed:
            self.failed.read(word)
        if word[0]:
            self.failed.write(np.zeros_like(word))
        self.may_have_failed = False
        return bool(word[0])

    def copy_of(self, storage: Storage) -> Memory:
        memory: Memory | None = storage.resident
        if memory is None or memory.gpu is not self:
            memory = storage.resident = Memory(self, storage.array.nbytes)
        if memory.version != storage.version:
            memory.write(storage.array)
            memory.version = storage.version
        return memory
