"""The file of an exported model's weights. docs/export.md describes it."""

import hashlib
import struct
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

MAGIC, VERSION = b"HRWEIGHT", 1
ALIGNMENT = 64

_HEADER = struct.Struct("<8sQ16sQQQ8x")
HEADER_BYTES = _HEADER.size
_WORDS_AT_ONCE = 1 << 20


class FileHeader(NamedTuple):
    magic: bytes
    version: int
    identity: bytes
    length: int
    sum_of_words: int
    sum_of_sums: int

    def packed(self) -> bytes:
        return _HEADER.pack(*self)


def header_of(file: bytes) -> FileHeader:
    return FileHeader._make(_HEADER.unpack_from(file))


class Weights:
    """Pieces end to end. Equal ones are stored once."""

    def __init__(self) -> None:
        self._offsets: dict[bytes, int] = {}
        self._length = HEADER_BYTES

    def add(self, piece: bytes) -> int:
        """Its offset in the file."""
        piece += bytes(-len(piece) % ALIGNMENT)
        if piece not in self._offsets:
            self._offsets[piece] = self._length
            self._length += len(piece)
        return self._offsets[piece]

    def file(self) -> bytes:
        identity = hashlib.sha256()
        for piece in self._offsets:
            identity.update(piece)
        header = FileHeader(MAGIC, VERSION, identity.digest()[:16], self._length, *_checksum(self._offsets))
        return b"".join([header.packed(), *self._offsets])


def _checksum(pieces: Iterable[bytes]) -> tuple[int, int]:
    """Fletcher's two sums, of 32-bit words and modulo 2**64, which a phone checks about as fast as it can read."""
    first = second = 0
    for words in (np.frombuffer(piece, "<u4") for piece in pieces):
        for start in range(0, len(words), _WORDS_AT_ONCE):
            running = np.cumsum(words[start : start + _WORDS_AT_ONCE], dtype=np.uint64) + np.uint64(first)
            first, second = int(running[-1]), (second + int(running.sum())) % 2**64
    return first, second
