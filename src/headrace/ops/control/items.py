"""Selecting and joining items. A tensor's items are its rows; those of sequences are the outermost sequences."""

from collections.abc import Sequence
from itertools import accumulate
from typing import TypeAlias

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.values import Ragged, item_at, outline
from headrace.sizes import Size

Tensor: TypeAlias = Value | Ragged


def rows_of(x: Tensor) -> Value:
    return x.values if isinstance(x, Ragged) else x


def levels_of(x: Tensor) -> tuple[Value, ...]:
    return x.levels if isinstance(x, Ragged) else ()


def with_levels(rows: Value, levels: Sequence[Value]) -> Tensor:
    return Ragged(rows, tuple(levels)) if levels else rows


def below(x: Tensor, level: int) -> Tensor:
    """`x` without its outermost `level` levels."""
    return with_levels(rows_of(x), levels_of(x)[level:])


def grouped(x: Tensor, *levels: Value) -> Tensor:
    """`x` under further levels."""
    return with_levels(rows_of(x), (*levels, *levels_of(x)))


def item_count(x: Tensor) -> Size:
    g.require(rows_of(x).rank > 0, f"{rows_of(x)} has no rows")
    return x.levels[0].shape[0] - 1 if isinstance(x, Ragged) else x.shape[0]


def deepened(x: Tensor, depth: int) -> Tensor:
    """`x` with at least `depth` levels. In those that it gains, each sequence has one item."""
    while len(levels_of(x)) < depth:
        x = grouped(x, g.iota([item_count(x) + 1], 0))
    return x


def item_range(x: Tensor, start: Size, count: Size) -> Tensor:
    if start == 0 and count == item_count(x):
        return x
    if isinstance(x, Value):
        return g.slice_axis(x, 0, start, count)
    offsets = g.slice_axis(x.levels[0], 0, start, count + 1)
    first = 0 if start == 0 else g.measure(item_at(offsets, 0))
    offsets = offsets if start == 0 else offsets - first
    return grouped(item_range(below(x, 1), first, g.measure(item_at(offsets, count))), offsets)


def take_items(x: Tensor, index: Value, every_one: bool = False) -> Tensor:
    """`x[index]`. If that takes `every_one` once, no size need be measured."""
    if isinstance(x, Value):
        return g.take_rows(x, index)
    inner = below(x, 1)
    old = Ragged(g.iota([item_count(inner)], 0), x.levels[:1])
    new = outline(g.take_rows(old.lengths, index), item_count(inner) if every_one else None)
    sources = g.take_rows(g.take_rows(old.starts, index), new.owners) + new.positions
    return grouped(take_items(inner, sources, every_one), new.offsets)


def concatenated(parts: Sequence[Tensor]) -> Tensor:
    depth = max(len(levels_of(part)) for part in parts)
    if depth == 0:
        return g.concat(list(map(rows_of, parts)), 0)
    parts = [deepened(part, depth) for part in parts]
    inner = [below(part, 1) for part in parts]
    ends = [
        g.slice_axis(levels_of(part)[0], 0, 1, item_count(part)) + before
        for part, before in zip(parts, accumulate(map(item_count, inner), initial=0))
    ]
    return grouped(concatenated(inner), g.pad(g.concat(ends, 0), [(1, 0)]))


def size_vector(sizes: Sequence[Size]) -> Value:
    return g.concat([g.full((1,), size, g.INT64) for size in sizes], 0)
