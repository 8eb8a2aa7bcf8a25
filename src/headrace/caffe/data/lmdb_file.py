"""Walking an LMDB's tree, with every offset checked.

The `lmdb` package crashes on some damaged files, and will not open a database that the user's script has open.
"""

import os
import struct
import weakref
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

Record = tuple[bytes, bytes]
"""A key and its value."""

_PAGE = struct.Struct("<Q2xHH2x")  # its number, its kind, and where its list of nodes ends
_META = struct.Struct("<16xII16xI44x4xHH32xQQQ")
_NODE = struct.Struct("<IHH")  # the size of a value or the number of a page; flags; the size of the key
_MAGIC, _VERSION, _NO_PAGE = 0xBEEFC0DE, 1, 2**64 - 1
_BRANCH, _LEAF = 1, 2
_IS_ON_OWN_PAGES = 1
_MOST_LEVELS = 32


class Unreadable(Exception):
    """Its message says why."""


class CutOff(Unreadable):
    pass


class LmdbFile:
    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        self._size = os.fstat(self._file).st_size
        first = self._meta(0)
        self._page_size, flags, self._levels, self._root, last_page, _ = max(
            first, self._meta(first[0]), key=lambda meta: meta[-1]
        )
        if flags or self._levels > _MOST_LEVELS:
            raise Unreadable("its keys are not in the plain order, each with one value")
        self._bytes(last_page * self._page_size, self._page_size)

    def records(self, after: bytes | None) -> Iterator[Record]:
        """Those that follow that key, or all."""
        try:
            for key, value in () if self._root == _NO_PAGE else self._under(self._root, self._levels, after):
                if after is not None and key <= after:
                    raise Unreadable("its keys are out of order")
                after = key
                yield key, value
        except (struct.error, IndexError):
            raise Unreadable("a page points outside itself") from None

    def _meta(self, start: int) -> tuple[int, ...]:
        magic, version, *fields = _META.unpack(self._bytes(start, _META.size))
        if (magic, version) != (_MAGIC, _VERSION) or not 512 <= fields[0] <= 1 << 16:
            raise Unreadable("it is not in the format of LMDB 0.9 for 64 bits")
        return tuple(fields)

    def _bytes(self, start: int, count: int) -> bytes:
        if start + count > self._size or len(data := os.pread(self._file, count, start)) < count:
            raise CutOff(f"data.mdb has {self._size} of its {start + count} bytes")
        return data

    def _under(self, number: int, levels: int, after: bytes | None) -> Iterator[Record]:
        page = self._bytes(number * self._page_size, self._page_size)
        own_number, kind, end = _PAGE.unpack_from(page)
        if (own_number, kind) != (number, _BRANCH if levels > 1 else _LEAF) or end <= _PAGE.size:
            raise Unreadable(f"page {number} is not what it should be")
        nodes = struct.unpack_from(f"<{(end - _PAGE.size) // 2}H", page, _PAGE.size)

        def key_at(node: int) -> bytes:
            return page[node + _NODE.size : node + _NODE.size + _NODE.unpack_from(page, node)[2]]

        # A branch's first node has no key, and leads to all that comes before the second.
        is_branch = kind == _BRANCH
        first = 0 if after is None else bisect_right(nodes, after, int(is_branch), key=key_at) - is_branch
        for node in nodes[first:]:
            size, flags, key_size = _NODE.unpack_from(page, node)
            start = node + _NODE.size + key_size
            if is_branch:
                yield from self._under(size | flags << 32, levels - 1, after)
                after = None
            elif flags == _IS_ON_OWN_PAGES:
                yield key_at(node), self._bytes(struct.unpack_from("<Q", page, start)[0] * len(page) + _PAGE.size, size)
            elif not flags and start + size <= len(page):
                yield key_at(node), page[start : start + size]
            else:
                raise Unreadable(f"page {number} holds something other than a record")
