"""Pausing Python's garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collecting_afterwards() -> Iterator[None]:
    """For work that keeps a great many small objects, which the collector would search again and again."""
    if not gc.isenabled():  # Whoever paused it may be another thread, and about to resume it.
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        gc.collect(1)  # What survives is then in the oldest generation, which is seldom searched.
