"""The forms that a tensor array takes while a step is traced."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import accumulate, zip_longest

from headrace import graph as g
from headrace.graph import Value, lists
from headrace.graph.core import DType
from headrace.ops.control.items import (
    Tensor,
    concatenated,
    item_count,
    levels_of,
    rows_of,
    size_vector,
    with_levels,
)
from headrace.ops.time_major import TimeMajor
from headrace.ops.values import Composite, Ragged, Structured, item_at, offsets_from, outline
from headrace.sizes import Size, Symbol, product, symbols_of

Sizes = tuple[Size | None, ...]
"""None stands for a size that varies."""


@dataclass(frozen=True)
class Element:
    """What several tensors have in common."""

    dtype: DType
    shape: Sizes
    counts: Sizes
    """The number of sequences at each level, innermost first."""
    least_depth: int

    @staticmethod
    def of(x: Tensor) -> Element:
        counts = tuple(level.shape[0] - 1 for level in reversed(levels_of(x)))
        return Element(rows_of(x).dtype, rows_of(x).shape, counts, len(counts))

    def fits(self, other: Element) -> bool:
        return (self.dtype, len(self.shape)) == (other.dtype, len(other.shape))

    def merged(self, other: Element | None) -> Element:
        if other is None:
            return self
        g.require(self.fits(other), f"a loop or branch cannot mix {other} and {self} in one variable")
        shape, counts = (
            tuple(a if a == b else None for a, b in zip_longest(*pair))
            for pair in ((self.shape, other.shape), (self.counts, other.counts))
        )
        return Element(self.dtype, shape, counts, min(self.least_depth, other.least_depth))

    def without(self, symbols: Container[Symbol]) -> Element:
        """With every size that depends on `symbols` taken to vary."""
        shape, counts = (
            tuple(None if size is None or any(each in symbols for each in symbols_of(size)) else size for size in sizes)
            for sizes in (self.shape, self.counts)
        )
        return replace(self, shape=shape, counts=counts)

    def __str__(self) -> str:
        return f"{self.dtype}{[size if isinstance(size, int) else -1 for size in self.shape]}"


@dataclass(frozen=True, eq=False)
class TensorArray(Composite):
    noun = "a tensor array"
    is_gradient: bool = field(default=False, kw_only=True)
    """If so, an index that it lacks stands for zeros."""


@dataclass(frozen=True, eq=False)
class Listed(TensorArray):
    """So far every index has been a constant, and the array costs nothing."""

    entries: Mapping[int, Tensor] = field(default_factory=dict)

    @property
    def length(self) -> int:
        return max(self.entries, default=-1) + 1

    @property
    def is_uniform(self) -> bool:
        elements = list(map(Element.of, self.entries.values()))
        return all(map(Element.fits, elements, elements[1:]))

    def at(self, index: int) -> Tensor:
        g.require(index in self.entries, f"reads the array at the index {index}, where nothing was written")
        return self.entries[index]

    def in_order(self) -> list[Tensor]:
        return list(map(self.at, range(max(self.length, 1))))


@dataclass(frozen=True, eq=False)
class Linked(TensorArray, Structured):
    """`values` is a list on the heap. An entry's notes are its shape, then a handle and a count for each level."""

    element: Element | None
    """None if it is surely empty."""

    def written(self, index: Value, x: Tensor) -> Linked:
        element = Element.of(x)
        levels = [word for pair in zip(map(g.keep, reversed(levels_of(x))), element.counts) for word in pair]
        handle = lists.write(self.values, index, rows_of(x), [*rows_of(x).shape, *levels])  # type: ignore[list-item]
        return replace(self, values=handle, element=element.merged(self.element))


@dataclass(frozen=True, eq=False)
class Packed(TensorArray, Structured):
    """The steps of a batch of sequences in one tensor: the items in each of the outermost sequences of `whole`."""

    levels: tuple[Value, ...]
    plan: TimeMajor

    @property
    def whole(self) -> Ragged:
        return Ragged(self.values, self.levels)


def linked(array: TensorArray) -> Linked:
    if isinstance(array, Listed):
        start = Linked(lists.empty(), None, is_gradient=array.is_gradient)
        return reduce(lambda out, at: out.written(g.as_value(at, g.INT64), array.at(at)), sorted(array.entries), start)
    if isinstance(array, Linked):
        return array
    assert isinstance(array, Packed)
    rows, (bounds, *levels) = array.values, array.levels
    notes: list[Value] = []
    for level in levels:
        span = Ragged(level, (bounds,))
        notes[:0] = g.keep(level) + span.starts * 8, span.lengths
        bounds = g.take_rows(level, bounds)
    lengths = Ragged(rows, (bounds,)).lengths
    notes[:0] = lengths, *(g.full(lengths.shape, size, g.INT64) for size in rows.shape[1:])
    element = Element(rows.dtype, (None, *rows.shape[1:]), (None,) * len(levels), len(levels))
    return Linked(lists.write_rows(rows, bounds, notes), element, is_gradient=array.is_gradient)


class Records:
    """What a list has at `count` indices from `first`."""

    def __init__(self, array: Linked, first: Value | int, count: Size) -> None:
        g.require(array.element is not None, "reads an array to which nothing was written")
        g.require(not array.is_gradient, "cannot read the gradient of an array that a loop has used")
        assert array.element is not None
        self.array, self.element, self.count, self.rank = array, array.element, count, len(array.element.shape)
        self._table = lists.records(array.values, first, count, self.rank + 2 * len(self.element.counts))
        self.handles = self._column(0)

    def _column(self, word: int) -> Value:
        return g.reshape(g.slice_axis(self._table, 1, word, 1), (self.count,))

    def sizes(self, axis: int) -> Value:
        return self._column(lists.NOTES + axis)

    def common_size(self, axis: int) -> Size:
        if (known := self.element.shape[axis]) is not None:
            return known
        sizes = self.sizes(axis)
        if self.count != 1:
            message = f"the array's tensors differ along axis {axis}: the one at {{position}} has {{value}}"
            sizes = g.maximum(g.reduce_max(g.check(sizes, g.equal(sizes, g.reduce_max(sizes)), message)), 0)
        return g.measure(sizes)

    def level(self, depth: int) -> tuple[Value, Value]:
        """The handles and counts of a level, from the innermost. They are 0 where an entry lacks it."""
        return self._column(lists.NOTES + self.rank + 2 * depth), self._column(lists.NOTES + self.rank + 2 * depth + 1)

    def rows(self, lengths: Value, axis: int, total: Size | None = None) -> Ragged:
        """Each entry as a sequence of `lengths` rows, whose shape is the entry's from `axis` on."""
        row, dtype = tuple(map(self.common_size, range(axis, self.rank))), self.element.dtype
        spans = outline(lengths, total)
        handles = g.take_rows(self.handles, spans.owners) + spans.positions * (product(row) * dtype.itemsize)
        return spans.holding(lists.read_rows(self.array.values, spans.offsets, handles, row, dtype))


def read_linked(array: Linked, index: Value) -> Tensor:
    found = Records(array, index, 1)
    element, shape = found.element, tuple(map(found.common_size, range(found.rank)))
    x: Tensor = lists.read(array.values, index, item_at(found.handles, 0), shape, element.dtype)
    for depth, known in enumerate(element.counts):
        handle, counted = (item_at(column, 0) for column in found.level(depth))
        if depth < element.least_depth:
            offsets = g.recall(handle, ((g.measure(counted) if known is None else known) + 1,), g.INT64)
        else:
            is_there = handle > 0
            steps = g.iota([g.measure(g.where(is_there, counted, item_count(x))) + 1], 0)
            places = g.where(is_there, handle + steps * 8, g.cast(array.values, g.INT64))
            offsets = g.where(is_there, g.recall(places, (), g.INT64), steps)
        x = with_levels(rows_of(x), (offsets - item_at(offsets, 0), *levels_of(x)))
    return x


def joined(array: TensorArray) -> Ragged:
    """All the entries in one tensor, under a further level that has a sequence for each: its rows or its sequences."""
    if isinstance(array, Packed):
        return array.whole
    if isinstance(array, Listed):
        whole = concatenated(parts := array.in_order())
        offsets = size_vector(list(accumulate(map(item_count, parts), initial=0)))
        g.require(len({len(levels_of(part)) for part in parts}) == 1, "the array's tensors differ in LoD level")
        return Ragged(rows_of(whole), (offsets, *levels_of(whole)))
    assert isinstance(array, Linked)
    found = Records(array, 0, g.measure(lists.length(array.values)))
    g.require(len(found.element.counts) == found.element.least_depth, "the array's tensors differ in LoD level")
    rows = found.rows(found.sizes(0), 1)
    outermost, levels = rows.offsets, []
    for depth in range(found.element.least_depth):
        handles, counts = found.level(depth)
        spans = outline(counts)
        starts = g.take_rows(handles, spans.owners) + spans.positions * 8
        levels.append(offsets_from(g.recall(starts + 8, (), g.INT64) - g.recall(starts, (), g.INT64)))
        outermost = spans.offsets
    return Ragged(rows.values, (outermost, *reversed(levels)))
