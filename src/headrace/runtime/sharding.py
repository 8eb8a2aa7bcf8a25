"""Which server has an id. Each takes a stretch of the hashes, so few servers of a later job read a saved shard."""

from typing import NamedTuple

import numpy as np

from headrace.runtime.scope import Array


class Shard(NamedTuple):
    number: int = 0
    total: int = 1

    def positions_in(self, ids: Array) -> Array:
        """Of those that are its own. Saved tables depend on this rule."""
        mixed = ids.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
        mixed *= np.uint64(0xD6E8FEB86659FD93)
        return np.flatnonzero((mixed >> np.uint64(32)) * np.uint64(self.total) >> np.uint64(32) == self.number)

    def overlaps(self, other: "Shard") -> bool:
        return self.number * other.total < (other.number + 1) * self.total and (
            other.number * self.total < (self.number + 1) * other.total
        )
