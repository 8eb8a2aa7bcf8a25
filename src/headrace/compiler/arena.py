"""Packs temporaries into the arena, so that those that are never alive in the same wave share memory.

Packing for one batch size decides only which block lies above which. At run time a block begins where the highest of
those beneath it ends, so no two live blocks overlap, whatever the sizes.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from operator import or_

import numpy as np

from headrace.kernels.expressions import Buffer
from headrace.sizes import Size, typical

_NO_BLOCK, _PLACED = -1, np.iinfo(np.int64).max
_LARGEST_TYPICAL = 1 << 40
"""Keeps the sum of all typical sizes within 64 bits."""
_SMALL_BATCH = 8
"""Blocks of constant size matter most beside a small batch, so that is what they are fitted around."""


@dataclass(eq=False)
class Block:
    """Memory for one buffer, and for those that are written over it in turn."""

    buffers: list[Buffer]
    first: int
    last: int
    """The waves in which it is alive."""
    stretch: int
    """The wave before which it gets its address."""
    beneath: list["Block"] = field(default_factory=list)
    """The blocks that it rests on. Every other that is alive with it lies below these, or above it."""

    @property
    def bytes(self) -> Size:
        return self.buffers[0].bytes


def blocks_for(
    uses: Sequence[Sequence[Buffer]], stretches: Sequence[int], written_over: Mapping[Buffer, Buffer]
) -> list[Block]:
    """`uses` holds the temporaries of each wave, and `stretches` the wave with which its stretch begins."""
    blocks: dict[Buffer, Block] = {}
    for wave, (buffers, stretch) in enumerate(zip(uses, stretches)):
        for buffer in buffers:
            if buffer not in blocks:
                old = written_over.get(buffer)
                blocks[buffer] = blocks[old] if old else Block([], wave, wave, stretch)
                blocks[buffer].buffers.append(buffer)
            blocks[buffer].last = wave
    return list(dict.fromkeys(blocks.values()))


def pack(blocks: Sequence[Block]) -> list[Block]:
    """Sets what each rests on, and returns them with each after those."""
    order, uppermost = list(_lowest_first(blocks)), _Uppermost()
    below: list[int] = []  # a bit for each block that is lower at every size
    for number, block in enumerate(order):
        touched = uppermost.cover(block, number)
        implied = reduce(or_, (below[other] for other in touched), 0)
        block.beneath = [order[other] for other in touched if not implied >> other & 1]
        below.append(reduce(or_, (1 << other for other in touched), implied))
    return order


class _Uppermost:
    """The number of the top block in each wave. It is held by runs of waves, since a block may live for thousands."""

    def __init__(self) -> None:
        self._starts, self._numbers = [0], [_NO_BLOCK]

    def cover(self, block: Block, number: int) -> list[int]:
        """Lays it on top, and returns those that it touches, in order."""
        runs = slice(self._split_at(block.first), self._split_at(block.last + 1))
        touched = sorted(set(self._numbers[runs]) - {_NO_BLOCK})
        self._starts[runs], self._numbers[runs] = [block.first], [number]
        return touched

    def _split_at(self, wave: int) -> int:
        run = bisect_left(self._starts, wave)
        if wave not in self._starts[run : run + 1]:
            self._starts.insert(run, wave)
            self._numbers.insert(run, self._numbers[run - 1])
        return run


def _lowest_first(blocks: Sequence[Block]) -> Iterator[Block]:
    """Stretch by stretch, takes the block that can lie lowest, and of equals the one that lives longest.

    So what the backward pass needs forms a stack, and short-lived blocks take turns in the cached memory at its top.
    """
    typical_bytes = cache(lambda size: min(max(typical(size, _SMALL_BATCH), 1), _LARGEST_TYPICAL))
    blocks = sorted(blocks, key=lambda block: (block.stretch, block.first - block.last, -typical_bytes(block.bytes)))
    firsts, lasts = np.array([block.first for block in blocks]), np.array([block.last for block in blocks])
    stretches = np.array([block.stretch for block in blocks])
    floors = np.zeros(len(blocks), np.int64)
    for start, stop in zip(stretches.searchsorted(stretches), stretches.searchsorted(stretches, "right")):
        lowest = start + floors[start:stop].argmin()
        block = blocks[lowest]
        end, floors[lowest] = floors[lowest] + typical_bytes(block.bytes), _PLACED
        np.maximum(floors, end, out=floors, where=(firsts <= block.last) & (lasts >= block.first))
        yield block
