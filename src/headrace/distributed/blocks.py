"""A tensor that is spread over servers in blocks of rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from headrace.distributed import settings
from headrace.distributed.client import Servers, results
from headrace.distributed.values import Rows, Value, rows_between
from headrace.runtime.scope import Array
from headrace.runtime.sharding import Shard

_CHUNK_BYTES = 32 << 20


@dataclass(frozen=True)
class Block:
    name: str
    endpoint: str
    rows: slice | None = None
    """None stands for the whole tensor."""
    shard: Shard | None = None
    """Of a growing table, in place of `rows`."""

    def part_of(self, value: Value) -> Value:
        if self.shard is not None and self.shard.total > 1 and isinstance(value, Rows):
            inside = self.shard.positions_in(value.ids)
            return Rows(value.ids[inside], value.values.take(inside, 0))
        return value if self.rows is None else rows_between(value, self.rows.start, self.rows.stop)

    def view_of(self, array: Array) -> Array:
        return array if self.rows is None else array[self.rows]


def blocks_of(names: Sequence[str], endpoints: Sequence[str], sections: Sequence[int]) -> list[Block]:
    """`sections` are their numbers of rows. With none, each is the whole tensor."""
    rows = [slice(end - count, end) for count, end in zip(sections, accumulate(sections))]
    return list(map(Block, names, endpoints, rows) if rows else map(Block, names, endpoints))


def shards_of(name: str, endpoints: Sequence[str]) -> list[Block]:
    return [Block(name, each, shard=Shard(number, len(endpoints))) for number, each in enumerate(endpoints)]


def pull_rows(servers: Servers, key: str, blocks: Sequence[Block], ids: Array, into: Array) -> None:
    """From all their servers at once, and without waiting for what is still to be sent."""

    def pull(block: Block) -> None:
        start, stop = (0, np.inf) if block.rows is None else (block.rows.start, block.rows.stop)
        if len(blocks) == 1:
            inside: slice | Array = slice(None)
        else:
            inside = block.shard.positions_in(ids) if block.shard else np.flatnonzero((ids >= start) & (ids < stop))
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
