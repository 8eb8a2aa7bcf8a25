"""Places temporaries in one arena, so that those which are never alive in the same wave share memory."""

from collections import defaultdict
from collections.abc import Container, Sequence

from headrace.kernels.expressions import Buffer
from headrace.kernels.statements import Kernel
from headrace.sizes import typical

Region = list[Buffer]
"""Buffers that take turns at one offset. The region is as large as the largest, whichever that is at run time."""


def share_regions(waves: Sequence[Sequence[Kernel]], external: Container[Buffer]) -> list[Region]:
    used = [
        [each for kernel in wave for each in kernel.arguments if isinstance(each, Buffer) and each not in external]
        for wave in waves
    ]
    last_wave = {buffer: number for number, buffers in enumerate(used) for buffer in buffers}

    regions: list[Region] = []
    capacities: list[int] = []
    placed: set[Buffer] = set()
    free: list[int] = []
    freed_after: dict[int, list[int]] = defaultdict(list)
    for number, buffers in enumerate(used):
        for buffer in sorted(
            dict.fromkeys(each for each in buffers if each not in placed), key=lambda each: -typical(each.bytes)
        ):
            need = typical(buffer.bytes)
            # The nearest in size, and of equals the one freed last, which is likeliest to be in cache.
            fitting = [region for region in reversed(free) if need <= 4 * capacities[region] <= 16 * need]
            region = min(
                fitting, key=lambda each: (capacities[each] < need, abs(capacities[each] - need)), default=len(regions)
            )
            if region == len(regions):
                regions.append([])
                capacities.append(0)
            else:
                free.remove(region)
            regions[region].append(buffer)
            capacities[region] = max(capacities[region], need)
            placed.add(buffer)
            freed_after[last_wave[buffer]].append(region)
        free += freed_after.pop(number, [])
    return regions
