"""What a plan computes from a model's weights alone, and keeps from call to call: mostly their packed copies."""

import numpy as np

from headrace.runtime.pages import discard_from
from headrace.runtime.scope import Storage, aligned_empty


class Lasting:
    """Calls on many threads share one. It is written again only while it has had a single user, so it needs no lock."""

    def __init__(self, size: int, kept: int) -> None:
        """The bytes past `kept` are needed only while it is computed."""
        self._memory = Storage(aligned_empty((size,), np.dtype("uint8")))
        self._kept: int | None = kept
        self._is_shared = False
        self.address = self._memory.address
        self.versions: list[int] | None = None
        """Of the weights that it follows from, once it is complete."""

    # Each of these two writes before it reads what the other writes, so they cannot both succeed.
    def share(self, versions: list[int]) -> bool:
        if self.versions != versions:
            return False
        self._is_shared = True
        return self.versions == versions

    def reclaim(self) -> bool:
        self.versions = None
        return not self._is_shared

    def complete(self, versions: list[int] | None) -> None:
        """Weights that have changed once may change at every call, so pages are given back only the first time."""
        if self._kept is not None:
            discard_from(self._memory.array, self._kept)
        self.versions, self._kept = versions, None
