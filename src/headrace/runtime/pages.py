"""Getting memory from the system, and giving it back."""

import ctypes
import mmap
from contextlib import suppress
from typing import Any

from numpy.typing import NDArray

HUGE_PAGE = 2 << 20


def own_pages(count: int) -> tuple[mmap.mmap, int]:
    """Pages that go back to the system with their last user, and where the first huge page starts among them."""
    try:
        pages = mmap.mmap(-1, count + HUGE_PAGE, mmap.MAP_PRIVATE)
    except (OSError, OverflowError):
        raise MemoryError(f"cannot allocate {count / 2**30:.3g} GiB") from None
    start = -ctypes.addressof(ctypes.c_char.from_buffer(pages)) % HUGE_PAGE
    with suppress(AttributeError, OSError):  # not every system has them
        pages.madvise(mmap.MADV_HUGEPAGE, start, count - count % HUGE_PAGE)  # a partly used one would count in full
    return pages, start


def discard_from(array: NDArray[Any], start: int) -> None:
    """If an array of bytes has pages of its own, give back those from `start` on. They lose their contents."""
    if isinstance(pages := array.base, mmap.mmap):
        offset = array.ctypes.data - ctypes.addressof(ctypes.c_char.from_buffer(pages)) + start
        with suppress(AttributeError, OSError):
            pages.madvise(mmap.MADV_DONTNEED, offset + -offset % mmap.PAGESIZE)


def return_freed_memory() -> None:
    """glibc keeps what has been freed, and after a startup program that is as much again as the parameters."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))
