"""Memory that grows without being copied: the process's own, or a scratch file's."""

import ctypes
import mmap
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from headrace.errors import Origin, user_line
from headrace.runtime.pages import HUGE_PAGE
from headrace.runtime.scope import Array
from headrace.sizes import round_up

_LIBC = ctypes.CDLL(None)


class Region:
    """New bytes are zeros, and take no memory until they are touched."""

    def __init__(self, size: int, folder: Path | None = None) -> None:
        self._folder, self._process = folder, os.getpid()
        self._file: IO[bytes] | None = None
        self.pages = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)
        self.resize(size)

    def resize(self, size: int) -> None:
        """No view of `pages` should be alive. If it raises, nothing has changed."""
        size = int(round_up(max(size, 1), HUGE_PAGE if size > HUGE_PAGE else mmap.PAGESIZE))  # type: ignore[arg-type]
        if self._folder is not None:
            return self._map_file(self._folder, size)
        try:
            self._remap(size)
        except (OSError, OverflowError):
            raise MemoryError(f"a growing table cannot get {size / 2**30:.3g} GiB: set HEADRACE_TABLE_DIR") from None
        with suppress(AttributeError, OSError):  # not every system has them
            self.pages.madvise(mmap.MADV_HUGEPAGE)

    def expect(self, is_in_order: bool) -> None:
        """Reading ahead speeds up a scan, and would make each look-up fetch a hundred pages."""
        if self._file is not None:
            self.pages.madvise(mmap.MADV_SEQUENTIAL if is_in_order else mmap.MADV_RANDOM)

    def require_own_process(self) -> None:
        """A forked one has its own copy of memory, but not of a file."""
        if self._file is not None and os.getpid() != self._process:
            raise user_line().error("a forked process cannot use a growing table that is in HEADRACE_TABLE_DIR")

    @property
    def is_on_disk(self) -> bool:
        return self._file is not None

    def has_in_memory(self, offsets: Array) -> bool:
        first, answer = ctypes.addressof(ctypes.c_char.from_buffer(self.pages)), ctypes.c_ubyte()
        pages = (ctypes.c_void_p(first + offset - offset % mmap.PAGESIZE) for offset in offsets.tolist())
        return all(_LIBC.mincore(page, ctypes.c_size_t(1), ctypes.byref(answer)) or answer.value & 1 for page in pages)

    def request(self, offsets: Array, size: int) -> None:
        """Have the system begin to read so many bytes at each."""
        for offset in offsets.tolist():
            self.pages.madvise(mmap.MADV_WILLNEED, offset - offset % mmap.PAGESIZE, offset % mmap.PAGESIZE + size)

    def _remap(self, size: int) -> None:
        try:
            self.pages.resize(size)
        except (BufferError, SystemError):  # a traceback holds a view, or the system cannot move pages
            pages, kept = mmap.mmap(-1, size, mmap.MAP_PRIVATE), min(size, len(self.pages))
            pages[:kept] = memoryview(self.pages)[:kept]
            self.pages = pages

    def _map_file(self, folder: Path, size: int) -> None:
        """The file has no name, so it goes with the process however that ends."""
        try:
            if self._file is None:
                folder.mkdir(parents=True, exist_ok=True)
                self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
            # A page that found no room on the disk later would kill the process.
            if (held := os.fstat(self._file.fileno()).st_size) < size:
                os.posix_fallocate(self._file.fileno(), held, size - held)
            self.pages = mmap.mmap(self._file.fileno(), size)
        except OSError as error:
            message = f"a growing table cannot keep {size / 2**30:.3g} GiB here: {error.strerror}"
            raise Origin(str(folder)).error(message, "HEADRACE_TABLE_DIR names this folder") from None
        self.expect(is_in_order=False)

    def __del__(self) -> None:
        if self._file is not None:
            self._file.close()
