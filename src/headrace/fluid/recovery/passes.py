"""One pass over a reader, which another run can take up at the same batch by reading the earlier ones again."""

import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from headrace.execution import Sequences
from headrace.fluid import prefetch
from headrace.fluid.feeding.following import Reader
from headrace.fluid.lod_tensor import LoDTensor
from headrace.fluid.recovery import generators
from headrace.fluid.recovery.generators import States
from headrace.notices import announce

END = object()


@dataclass
class Position:
    began_from: States
    taken: int = 0
    has_peeked: bool = False
    first_batch: int | None = None
    """Its checksum."""
    branches: dict[str, int] = field(default_factory=dict)
    """For a generator that the loop's body draws from, the batch from which the reader has a stream of its own.

    The body is not run again, so the reader must not depend on its draws.
    """


class Pass:
    def __init__(self, reader: Reader) -> None:
        self._reader, self.position = reader, Position(generators.present())
        self._items: Iterator[Any] | None = None
        self._next: Any = None
        self._reads_ahead = False
        self._own_streams: States = {}
        self._left: States = {}
        """The generators, as the reader last left them."""

    def read(self) -> Any:
        """The next batch, or END."""
        batch, self._next, self.position.has_peeked = self.peek(), None, False
        self.position.taken += batch is not END
        return batch

    def peek(self) -> Any:
        """What `read` will give."""
        if self.position.has_peeked:
            return self._next
        if self._items is None:
            self._next = self._read_first()
            self.position.first_batch = _checksum(self._next)
        elif self._reads_ahead:  # a thread may draw at any moment, so the generators cannot be swapped
            self._next = next(self._items, END)
        else:
            self._next = self._read_apart_from_body(self._items)
        self.position.has_peeked = True
        return self._next

    def _read_first(self) -> Any:
        threads, mark = set(threading.enumerate()), prefetch.mark()
        self._items = iter(self._reader())
        batch = next(self._items, END)
        self._reads_ahead = prefetch.mark() > mark + 1 or not threads.issuperset(threading.enumerate())
        self._left = generators.present()
        return batch

    def _read_apart_from_body(self, items: Iterator[Any]) -> Any:
        position, bodys = self.position, generators.present()
        for name in bodys.keys() - self._own_streams.keys():
            if bodys[name] != self._left[name] or position.branches.get(name) == position.taken:
                position.branches[name] = position.taken
                self._own_streams[name] = generators.branch(name, self._left[name])
        generators.assume(self._own_streams)
        try:
            return next(items, END)
        finally:
            self._left = generators.present()
            self._own_streams = {name: self._left[name] for name in self._own_streams}
            generators.assume({name: bodys[name] for name in self._own_streams})

    def settled_generators(self) -> States:
        """Threads that draw from them are first given the time to get as far ahead as they will in another run."""
        if self._reads_ahead and generators.present() != self.position.began_from:
            prefetch.settle()
        return generators.present()

    def catch_up(self, saved: Position, states: States) -> None:
        """Read up to where another run was, whose generators had those states."""
        generators.assume(saved.began_from)
        self.position = Position(saved.began_from, branches=dict(saved.branches))
        while self.position.taken < saved.taken and self.read() is not END:
            pass
        if saved.has_peeked:
            self.peek()
        if (self.position.taken, self.position.first_batch) != (saved.taken, saved.first_batch):
            hint = "it needs the same data, no chance but `random` and `np.random`, and no order left by earlier epochs"
            announce(f"the reader does not repeat its batches, so training does not resume exactly: {hint}")
        if states != saved.began_from:
            prefetch.settle()
            generators.assume(states)

    def close(self) -> None:
        getattr(self._items, "close", lambda: None)()
        self._items = None


def reopen(reader: Reader, beginnings: Iterable[States]) -> None:
    """Begin earlier passes again, for a reader that shuffles in place and so builds on their orders."""
    before = generators.present()
    for states in beginnings:
        generators.assume(states)
        (earlier := Pass(reader)).read()
        prefetch.settle()
        earlier.close()
    generators.assume(before)


def _checksum(batch: Any, total: int = 0) -> int:
    """Of the numbers and text in it."""
    if isinstance(batch, Sequences):
        batch = batch.rows
    elif isinstance(batch, LoDTensor) and batch.storage is not None:
        batch = batch.storage.array
    if isinstance(batch, np.ndarray | np.generic) and not batch.dtype.hasobject:
        return zlib.crc32(batch.tobytes(), total)
    if isinstance(batch, int | float | str | bytes):
        return zlib.crc32(ascii(batch).encode(), total)
    for each in batch.values() if isinstance(batch, Mapping) else batch if isinstance(batch, list | tuple) else ():
        total = _checksum(each, total)
    return total
