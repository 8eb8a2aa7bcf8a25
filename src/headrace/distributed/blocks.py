"""A tensor that is spread over servers in blocks of rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from headrace.distributed import settings
from headrace.distributed.client import Servers, results
from headrace.distributed.values import Value, rows_between
from headrace.runtime.scope import Array

_CHUNK_BYTES = 32 << 20


@dataclass(frozen=True)
class Block:
    name: str
    endpoint: str
    rows: slice | None = None
    """None stands for the whole tensor."""

    def part_of(self, value: Value) -> Value:
        return value if self.rows is None else rows_between(value, self.rows.start, self.rows.stop)

    def view_of(self, array: Array) -> Array:
        return array if self.rows is None else array[self.rows]


def blocks_of(names: Sequence[str], endpoints: Sequence[str], sections: Sequence[int]) -> list[Block]:
    """`sections` are their numbers of rows. With none, each is the whole tensor."""
    rows: list[slice | None] = [slice(end - count, end) for count, end in zip(sections, accumulate(sections))]
    return list(map(Block, names, endpoints, rows or [None] * len(names)))


def pull_rows(servers: Servers, key: str, blocks: Sequence[Block], ids: Array, into: Array) -> None:
    """From all their servers at once, and without waiting for what is still to be sent."""

    def pull(block: Block) -> None:
        start, stop = (0, np.inf) if block.rows is None else (block.rows.start, block.rows.stop)
        inside = slice(None) if len(blocks) == 1 else np.flatnonzero((ids >= start) & (ids < stop))
        if len(own := ids[inside] - start):
            into[inside] = servers.links[block.endpoint].pull(key, rows={block.name: own})[block.name]

    others = [servers.readers.submit(pull, block) for block in blocks[1:]]
    pull(blocks[0])
    results(others)


def pull_whole(servers: Servers, key: str, blocks: Sequence[Block], into: Array) -> None:
    """A piece at a time, so that a table may be larger than any message."""
    row_bytes = math.prod(into.shape[1:]) * into.itemsize + np.dtype(np.int64).itemsize
    count = max(min(_CHUNK_BYTES, settings.message_limit() // 2) // row_bytes, 1)
    for start in range(0, len(into), count):
        piece = into[start : start + count]
        pull_rows(servers, key, blocks, np.arange(start, start + len(piece)), piece)
