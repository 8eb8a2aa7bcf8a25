"""The forms that a tensor array takes while a step is traced."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from headrace import graph as g
from headrace.graph import Value, lists
from headrace.graph.core import DType
from headrace.ops.control.items import (
    Tensor,
    levels_of,
    rows_of,
)
from headrace.ops.time_major import TimeMajor
from headrace.ops.values import Composite, Ragged, Structured
from headrace.sizes import Size, symbols_of

OFFSET_BYTES = g.INT64.itemsize
"""A handle counts bytes, so this is how far it moves from one offset of a level to the next."""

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

    def without(self, symbols: Collection[Size]) -> Element:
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
        notes: list[Value | Size] = list(rows_of(x).shape)
        for level in reversed(levels_of(x)):
            notes += g.keep(level), level.shape[0] - 1
        handle = lists.write(self.values, index, rows_of(x), notes)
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
        return _link_entries(array)
    if isinstance(array, Packed):
        return _link_steps(array)
    assert isinstance(array, Linked)
    return array


def _link_entries(array: Listed) -> Linked:
    out = Linked(lists.empty(), None, is_gradient=array.is_gradient)
    for index in sorted(array.entries):
        out = out.written(g.as_value(index, g.INT64), array.entries[index])
    return out


def _link_steps(array: Packed) -> Linked:
    rows, (bounds, *levels) = array.values, array.levels
    notes: list[Value] = []
    for level in levels:
        span = Ragged(level, (bounds,))
        notes[:0] = g.keep(level) + span.starts * OFFSET_BYTES, span.lengths
        bounds = g.take_rows(level, bounds)
    lengths = Ragged(rows, (bounds,)).lengths
    notes[:0] = lengths, *(g.full(lengths.shape, size, g.INT64) for size in rows.shape[1:])
    element = Element(rows.dtype, (None, *rows.shape[1:]), (None,) * len(levels), len(levels))
    return Linked(lists.write_rows(rows, bounds, notes), element, is_gradient=array.is_gradient)
