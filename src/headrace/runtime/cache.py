"""The code cache: bytes by key, in a folder that many processes share without locks.

Whatever goes wrong with the folder, an entry is simply missing.
"""

import hashlib
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from headrace.files import atomic_write

_CHECKSUM_BYTES = 32
_OUR_NAMES = re.compile(r"[0-9a-f]{64}|\.[0-9a-f]{16}\.tmp")
"""Entries, and drafts that a killed process left. Other files in the folder are not ours to remove."""


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


class Cache:
    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self.folder, self.limit_bytes = folder, limit_bytes
        self._written_since_trim = limit_bytes  # so that a process trims at its first write

    def get(self, key: str) -> bytes | None:
        try:
            with open(self.folder / key, "rb") as file:
                if not _is_private(os.fstat(file.fileno())):
                    return None
                checksum, data = file.read(_CHECKSUM_BYTES), file.read()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(self.folder / key)
        return data if checksum == _checksum(key, data) else None

    def put(self, key: str, data: bytes) -> None:
        with suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            self._written_since_trim += _CHECKSUM_BYTES + len(data)
            if self._written_since_trim > self.limit_bytes // 8:
                self._written_since_trim = _CHECKSUM_BYTES + len(data)
                self._trim()
            with atomic_write(self.folder / key, 0o600) as file:
                file.write(_checksum(key, data) + data)

    def _trim(self) -> None:
        """Remove the entries used longest ago, leaving room for what will be written before the next trim."""
        entries = []
        for entry in os.scandir(self.folder):
            with suppress(OSError):
                if _OUR_NAMES.fullmatch(entry.name):
                    entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        room = self.limit_bytes * 7 // 8
        for _, size, path in sorted(entries, reverse=True):
            room -= size
            if room < 0:
                with suppress(OSError):
                    os.unlink(path)


def _is_private(status: os.stat_result) -> bool:
    """Entries are machine code, so one that another user could have written is not trusted."""
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
