"""A hash table from int64 ids to records of a fixed number of words. `probing` describes its layout."""

import secrets
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from headrace.compiler.host import backend
from headrace.runtime.scope import Array
from headrace.tables import probing
from headrace.tables.probing import ABSENT, COUNT, PAYLOAD, ROW_BITS, SALT, STAMP, WORD_MASK
from headrace.tables.region import Region

WORD = np.dtype("<u4")

_FULLEST, _EMPTIEST = 0.75, 0.5
"""The share of the index that is in use, before and after it grows."""
_FEWEST_SLOTS = 64
_MOST_NARROW_SLOTS = 2**29
"""Beyond this, 32 bits would leave too few for the tag."""
_MOST_WRITERS = 16
_SAMPLES = 32
PIECE_BYTES = 8 << 20


def ids_of(records: Array) -> Array:
    return np.ascontiguousarray(records[:, :STAMP].view("<i8")[:, 0])


def ages_of(records: Array, step: int) -> Array:
    """Stamps wrap around, so they are compared only by their distance from the present step."""
    ages: Array = WORD.type(step & WORD_MASK) - records[:, STAMP]
    return ages


class Records:
    """The records lie end to end, and stay put as it grows. The index is made again from them, after it is freed."""

    def __init__(self, payload: int, folder: Path | None = None) -> None:
        self.width = PAYLOAD + payload
        self._region = Region(self.width * WORD.itemsize, folder)
        self._state = np.zeros(3, np.int64)
        self._state[SALT] = secrets.randbits(63)  # so that no set of ids is always slow
        self._slots: Array | None = None
        """None while it is out of date. So whatever is interrupted leaves a table that works."""
        self._found: tuple[Array, Array] | None = None
        """The latest ids and their records, while those stay put. An update writes the rows that it has just read."""

    def __len__(self) -> int:
        return int(self._state[COUNT])

    @property
    def bytes(self) -> int:
        return len(self) * self.width * WORD.itemsize + (0 if self._slots is None else self._slots.nbytes)

    @property
    def words(self) -> Array:
        """All the room that there is. The view must not be kept."""
        self._region.require_own_process()
        pages = self._region.pages
        return np.ndarray((len(pages) // (self.width * WORD.itemsize), self.width), WORD, pages)

    def fetch(self, ids: Array, at: int = PAYLOAD, count: int = 0) -> tuple[Array, Array]:
        """The number of each id's record, or ABSENT, and `count` of its words from `at` on."""
        rows, out = np.empty(len(ids), np.int64), np.empty((len(ids), count), WORD)
        slots = self._index(len(self))
        if self._region.is_on_disk:
            self._read_ahead(ids, slots)
        probing.fetch(ids, rows, out, slots, self.words, self._state, at=at)
        self._found = ids.copy(), rows
        return rows, out

    def find(self, ids: Array) -> Array:
        is_known = self._found is not None and np.array_equal(self._found[0], ids)
        return self._found[1] if self._found and is_known else self.fetch(ids)[0]

    def store(self, rows: Array, at: int, values: Array, step: int) -> None:
        probing.store(rows, np.ascontiguousarray(values).view(WORD), self.words, np.array([step & WORD_MASK]), at=at)

    def reserve(self, count: int) -> None:
        if count > len(self.words):
            self._region.resize(max(count, len(self) + len(self) // 8) * self.width * WORD.itemsize)
        self._index(count)

    def append(self, ids: Array, payload: Array, step: int) -> Array:
        """The ids are distinct, and new. Returns their numbers."""
        first = len(self)
        self.reserve(first + len(ids))
        new = self.words[first : first + len(ids)]
        new[:, :STAMP], new[:, STAMP], new[:, PAYLOAD:] = ids[:, None].view(WORD), step & WORD_MASK, payload
        slots, self._slots, self._found = self._index(first), None, None
        self._state[COUNT] += len(ids)
        self._link(ids, first, slots)
        self._slots = slots
        return np.arange(first, len(self))

    def put(self, records: Array) -> None:
        """Whole ones with distinct ids, in place of any that it has for those."""
        ids = ids_of(records)
        rows = self.find(ids).copy()
        new = np.flatnonzero(rows == ABSENT)
        rows[new] = self.append(ids[new], np.zeros((), WORD), 0)
        self.store(rows, STAMP, records[:, STAMP:], 0)

    def keep_younger(self, step: int, age: int, needs_payload: bool = False) -> None:
        slots, self._slots, self._found, before = self._slots, None, None, len(self)
        self._region.expect(is_in_order=True)
        probing.compact(self.words, self._state, np.array([step, age]), needs_payload=needs_payload)
        self._region.expect(is_in_order=False)
        if len(self) == before:
            self._slots = slots
        else:
            self._region.resize(max(len(self), 1) * self.width * WORD.itemsize)

    def pieces(self) -> Iterator[Array]:
        """Views of all the records."""
        count = max(PIECE_BYTES // (self.width * WORD.itemsize), 1)
        self._region.expect(is_in_order=True)
        try:
            for start in range(0, len(self), count):
                yield self.words[start : min(start + count, len(self))]
        finally:
            self._region.expect(is_in_order=False)

    def _index(self, count: int) -> Array:
        """One that has room for so many records."""
        if self._slots is None or count > _FULLEST * len(self._slots):
            self._slots, first = None, 0
            length = max(int(count / _EMPTIEST), _FEWEST_SLOTS)
            dtype = WORD if length <= _MOST_NARROW_SLOTS else np.dtype(np.int64)
            slots: Array = np.ndarray(length, dtype, Region(length * dtype.itemsize).pages)
            self._state[ROW_BITS] = length.bit_length()
            for piece in self.pieces():
                self._link(ids_of(piece), first, slots)
                first += len(piece)
            self._slots = slots
        return self._slots

    def _read_ahead(self, ids: Array, slots: Array) -> None:
        """A thread that faults waits for one page at a time, and a disk can fetch dozens at once."""

        def starts(some: Array) -> Array:
            [rows] = probing.guess(np.ascontiguousarray(some), slots, self._state)
            return np.sort(rows[rows != ABSENT]) * size  # type: ignore[no-any-return]

        size = self.width * WORD.itemsize
        if not self._region.has_in_memory(starts(ids[:: len(ids) // _SAMPLES + 1])):
            self._region.request(starts(ids), size)

    def _link(self, ids: Array, first: int, slots: Array) -> None:
        linked = np.zeros(len(ids), bool)
        for parts in (min(backend().target.threads, _MOST_WRITERS), 1):
            if not linked.all():
                probing.link(ids, np.array([first]), linked, slots, self._state, parts=parts)
