"""What a ring can do, described so that one rank can check another's intent, or take part with nothing to give."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from headrace.distributed.mpi import mpi
from headrace.runtime.scope import Array


class Kind(IntEnum):
    SUM = 0
    PROD = 1
    MAX = 2
    MIN = 3
    BROADCAST = 4
    GATHER = 5


_NOTHING = np.iinfo(np.int64).min


class Collective(NamedTuple):
    kind: int
    type_code: int
    """NumPy's character for the dtype."""
    length: int
    root: int
    label: int

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(chr(self.type_code))

    def header(self) -> Array:
        """The maximum of all the ranks' headers is the same again only if they agree."""
        return np.array([*self, *(-field for field in self)], np.int64)

    @classmethod
    def blank_header(cls) -> Array:
        return np.full(2 * len(cls._fields), _NOTHING, np.int64)

    @classmethod
    def in_header(cls, header: Array) -> "Collective | None":
        return None if header[0] == _NOTHING else cls(*header[: len(header) // 2].tolist())

    def neutral(self) -> Array:
        """What changes no result."""
        if self.kind in (Kind.MAX, Kind.MIN):
            limits = np.iinfo(self.dtype) if self.dtype.kind in "iu" else None
            low, high = (limits.min, limits.max) if limits else (-np.inf, np.inf)
            return np.full(self.length, low if self.kind == Kind.MAX else high, self.dtype)
        return np.full(self.length, self.kind == Kind.PROD, self.dtype)

    def begin(self, communicator: Any, flat: Array) -> tuple[Any, Array]:
        """MPI's request, and where the result will be: in `flat` itself, or for a gather in a row for each rank."""
        if self.kind == Kind.GATHER:
            gathered = np.empty((communicator.size, self.length), self.dtype)
            gathered[communicator.rank] = flat
            return communicator.Iallgather(mpi().IN_PLACE, gathered), gathered
        if self.kind == Kind.BROADCAST:
            return communicator.Ibcast(flat, self.root), flat
        return communicator.Iallreduce(mpi().IN_PLACE, flat, getattr(mpi(), Kind(self.kind).name)), flat

    def __str__(self) -> str:
        return f"a {Kind(self.kind).name.lower()} of {self.length} {self.dtype}"
