"""The part of each batch that falls to one of several solvers."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Share:
    """A layer finds the batch of all `count` solvers together, and then reads only its `own` items."""

    rank: int = 0
    count: int = 1

    @property
    def own(self) -> slice:
        """As in Caffe, items are dealt in turn."""
        return slice(self.rank, None, self.count)


_share = ContextVar("share", default=Share())  # noqa: B039 - it is frozen


def current_share() -> Share:
    """For the net that is being made. It is the whole, except for the training net of one of several solvers."""
    return _share.get()


@contextmanager
def reading(share: Share) -> Iterator[None]:
    token = _share.set(share)
    try:
        yield
    finally:
        _share.reset(token)
