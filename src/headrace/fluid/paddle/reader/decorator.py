"""Readers that reorder, group and combine samples in the caller's thread."""

import importlib
import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from headrace.errors import user_line
from headrace.fluid.missing import missing_names

Reader = Callable[[], Iterable[Any]]


class ComposeNotAligned(ValueError):
    """The readers given to `compose` have different lengths."""


def check_readers(*readers: Reader) -> None:
    for reader in readers:
        if not callable(reader):
            raise TypeError(f"a reader is a function that returns samples, got {type(reader).__name__}")


def _groups(reader: Reader, size: int) -> Iterator[list[Any]]:
    samples = iter(reader())
    while group := list(itertools.islice(samples, size)):
        yield group


def batch(reader: Reader, batch_size: int, drop_last: bool = False) -> Reader:
    """Lists of `batch_size` samples. The last may be shorter, unless `drop_last` is set."""
    check_readers(reader)
    if (size := int(batch_size)) <= 0:
        raise user_line().error(f"batch_size must be at least 1, got {batch_size}")
    return lambda: (group for group in _groups(reader, size) if len(group) == size or not drop_last)


def shuffle(reader: Reader, buf_size: int) -> Reader:
    """Shuffles each run of `buf_size` samples with Python's `random`, so that `random.seed` fixes the order."""
    check_readers(reader)

    def read() -> Iterator[Any]:
        for group in _groups(reader, max(1, int(buf_size))):
            random.shuffle(group)
            yield from group

    return read


def map_readers(func: Callable[..., Any], *readers: Reader) -> Reader:
    """`func` of one sample from each reader."""
    check_readers(*readers)
    return lambda: (func(*samples) for samples in zip(*(reader() for reader in readers)))


def chain(*readers: Reader) -> Reader:
    """The samples of each reader in turn."""
    check_readers(*readers)
    return lambda: (sample for reader in readers for sample in reader())


def compose(*readers: Reader, check_alignment: bool = True) -> Reader:
    """One flat tuple from a sample of each reader. Without `check_alignment`, it ends with the shortest."""
    check_readers(*readers)
    ended = object()

    def read() -> Iterator[tuple[Any, ...]]:
        for samples in itertools.zip_longest(*(reader() for reader in readers), fillvalue=ended):
            if any(sample is ended for sample in samples):
                if check_alignment:
                    raise ComposeNotAligned("the composed readers have different numbers of samples")
                return
            yield tuple(field for sample in samples for field in (sample if isinstance(sample, tuple) else [sample]))

    return read


def firstn(reader: Reader, n: int) -> Reader:
    """At most the first `n` samples. A negative `n` is no limit."""
    check_readers(reader)
    return lambda: itertools.islice(reader(), None if n < 0 else int(n))


def cache(reader: Reader) -> Reader:
    """Reads everything now, and from memory afterwards."""
    check_readers(reader)
    samples = tuple(reader())
    return lambda: iter(samples)


def __getattr__(name: str) -> Any:
    """Fluid has the readers with workers in this module too. They import it, so they are looked up late."""
    if name in ("buffered", "multiprocess_reader", "xmap_readers"):
        return getattr(importlib.import_module("headrace.fluid.paddle.reader.workers"), name)
    return missing_names("paddle.reader.decorator")(name)
