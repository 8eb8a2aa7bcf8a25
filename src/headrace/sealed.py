"""Files that show damage: data whose length and checksum are listed in a manifest, which has a checksum of its own.

The manifest is written last. So a set of files counts only once it is whole, even where nothing can be renamed.
"""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

from headrace.errors import ProgramError, abridged
from headrace.files import atomic_write

_LONGEST_MANIFEST = 256 << 20
_PIECE_BYTES = 16 << 20


class Damaged(ProgramError):
    """A file is missing, or is not as it was written."""

    def __init__(self, path: Path | str, reason: str) -> None:
        super().__init__(f"{path} is damaged: {reason}")
        self.path, self.reason = path, reason


@contextmanager
def parsing(path: Path | str, context: str) -> Iterator[None]:
    """Reports a failure in the block as damage. Libraries such as zipfile and NumPy show that as almost any error."""
    try:
        yield
    except Damaged:
        raise
    except MemoryError as error:
        raise ProgramError(f"{path} is damaged, or too large for the memory: {error}") from None
    except Exception as error:
        raise Damaged(path, f"{context}: {abridged(str(error))}") from None


class Seal(TypedDict):
    bytes: int
    crc32: int


def write_sealed(path: Path, pieces: Iterable[bytes | memoryview]) -> Seal:
    size = checksum = 0
    with atomic_write(path, durable=True) as file:
        for piece in pieces:
            size, checksum = size + memoryview(piece).nbytes, zlib.crc32(piece, checksum)
            file.write(piece)
    return Seal(bytes=size, crc32=checksum)


def read_sealed(path: Path, seal: Seal, piece_bytes: int = _PIECE_BYTES) -> Iterator[bytes]:
    """Pieces of that length, but for the last. A wrong checksum is found only after that one."""
    try:
        if (size := path.stat().st_size) != seal["bytes"] or not path.is_file():
            raise Damaged(path, f"it has {size} bytes, and had {seal['bytes']}")
        checksum = 0
        with path.open("rb") as file:
            while piece := file.read(piece_bytes):
                checksum = zlib.crc32(piece, checksum)
                yield piece
    except FileNotFoundError:
        raise Damaged(path, "it is missing") from None
    if checksum != seal["crc32"]:
        raise Damaged(path, "its checksum is wrong")


def manifest_bytes(kind: str, version: int, contents: Mapping[str, Any]) -> bytes:
    fields = json.loads(json.dumps({"format": kind, "version": version, **contents}))
    return json.dumps(fields | {"crc32": _checksum(fields)}, indent=1).encode() + b"\n"


def read_manifest(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Raises FileNotFoundError if there is none. One of a later `version` is an error, but is not Damaged."""
    if path.stat().st_size > _LONGEST_MANIFEST or not path.is_file():
        raise Damaged(path, f"it is not a file of at most {_LONGEST_MANIFEST >> 20} MiB")
    try:
        fields: dict[str, Any] = json.loads(path.read_bytes())
        is_intact = fields.pop("crc32") == _checksum(fields)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise Damaged(path, "it cannot be read as a manifest") from None
    if not is_intact:
        raise Damaged(path, "its checksum is wrong")
    if fields.get("format") != kind:
        raise Damaged(path, f"it is not the manifest of a {kind}")
    if fields.get("version") not in range(1, version + 1):
        raise ProgramError(f"{path} is version {fields.get('version')} of a {kind}, which needs a later headrace")
    return fields


def _checksum(fields: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())
