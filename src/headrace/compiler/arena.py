"""Lets temporaries that are never alive in the same wave share memory."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce

from headrace.kernels.expressions import Buffer
from headrace.sizes import Size, largest, typical


@dataclass(eq=False)
class Region:
    """Buffers that take turns at one address. It is as large as the largest, whichever that is at run time."""

    stretch: int
    """The wave before which it is allocated."""
    buffers: list[Buffer] = field(default_factory=list)
    typical_bytes: int = 0

    @property
    def bytes(self) -> Size:
        return reduce(largest, dict.fromkeys(buffer.bytes for buffer in self.buffers))


def share_regions(
    uses: Sequence[Sequence[Buffer]], stretch_of: Callable[[int], int], size_known_from: Callable[[Buffer], int]
) -> list[Region]:
    """`uses` holds the temporaries of each wave."""
    last_wave = {buffer: number for number, buffers in enumerate(uses) for buffer in buffers}
    regions: list[Region] = []
    placed: set[Buffer] = set()
    free: list[Region] = []
    freed_after: dict[int, list[Region]] = defaultdict(list)
    for number, buffers in enumerate(uses):
        needs = {buffer: typical(buffer.bytes) for buffer in buffers if buffer not in placed}
        for buffer, need in sorted(needs.items(), key=lambda item: -item[1]):
            known = size_known_from(buffer)
            fitting = [
                each for each in reversed(free) if each.stretch >= known and need <= 4 * each.typical_bytes <= 16 * need
            ]
            if fitting:  # the nearest in size, and of equals the one freed last, which is likeliest to be in cache
                region = min(fitting, key=lambda each: (each.typical_bytes < need, abs(each.typical_bytes - need)))
                free.remove(region)
            else:
                regions.append(region := Region(stretch_of(number)))
            region.buffers.append(buffer)
            region.typical_bytes = max(region.typical_bytes, need)
            freed_after[last_wave[buffer]].append(region)
        placed.update(needs)
        free += freed_after.pop(number, [])
    return regions
