"""What a variable can hold besides a plain tensor. Each is taken apart here, so the compiler sees only tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, TypeAlias

from headrace import graph as g
from headrace.errors import user_line
from headrace.graph import Value
from headrace.graph.core import DType, measured_in
from headrace.graph.facts import known_equal
from headrace.program.desc import NUMPY_TYPES, VarDesc
from headrace.sizes import Size


@dataclass(frozen=True, eq=False)
class Composite:
    noun: ClassVar[str]


Held: TypeAlias = Value | Composite


@dataclass(frozen=True, eq=False)
class Structured(Composite):
    """A tensor, through which gradients flow, and integers that say what its rows mean."""

    values: Value


def tensor_of(held: Held) -> Value | None:
    return held if isinstance(held, Value) else held.values if isinstance(held, Structured) else None


def with_tensor(held: Held, tensor: Value) -> Held:
    return replace(held, values=tensor) if isinstance(held, Structured) else tensor


@dataclass(frozen=True, eq=False)
class Ragged(Structured):
    """A LoD tensor. Each level's offsets start at 0, never fall, and end at the number of items in the next level."""

    noun = "sequences"
    levels: tuple[Value, ...]
    """Int64 vectors, outermost first. The properties below concern the innermost, whose items are rows."""

    @property
    def offsets(self) -> Value:
        return self.levels[-1]

    @property
    def count(self) -> Size:
        return self.offsets.shape[0] - 1

    @property
    def starts(self) -> Value:
        return g.slice_axis(self.offsets, 0, 0, self.count)

    @property
    def lengths(self) -> Value:
        return _differences(self.offsets)

    @cached_property
    def owners(self) -> Value:
        """The sequence of each row."""
        return segment_ids(self.offsets, self.values.shape[0])

    @property
    def positions(self) -> Value:
        """The place of each row in its sequence."""
        return g.iota(self.values.shape[:1], 0) - g.take_rows(self.offsets, self.owners)

    def holding(self, values: Value) -> Ragged:
        return Ragged(values, self.levels)


def cut_like(held: Held | None, like: Held | None) -> Held | None:
    """A plain tensor gets the offsets of sequences that are known to have as many rows."""
    if not (isinstance(held, Value) and isinstance(like, Ragged) and held.rank):
        return held
    rows, *row = like.values.shape
    # Flattening keeps the rows if each has one element, which only the sizes being fed may show.
    if held.shape[0] == like.values.size and not measured_in(*row) and g.shapes_equal(tuple(row), (1,) * len(row)):
        return like.holding(g.reshape(held, (rows, *held.shape[1:])))
    return like.holding(held) if known_equal(held.shape[0], rows) else held


def segment_ids(offsets: Value, items: Size) -> Value:
    """For each of `items`, the number of the segment that holds it."""
    ends = g.slice_axis(offsets, 0, 1, offsets.shape[0] - 1)
    ending_here = g.scatter_rows(g.full(ends.shape, 1, g.INT64), ends, items + 1)
    return g.cumulative_sum(g.slice_axis(ending_here, 0, 0, items))


def offsets_from(lengths: Value) -> Value:
    return g.pad(g.cumulative_sum(g.cast(lengths, g.INT64)), [(1, 0)])


def outline(lengths: Value, total: Size | None = None) -> Ragged:
    """Sequences of those lengths, whose rows are yet to be found. Their `total` is measured unless it is given."""
    offsets = offsets_from(lengths)
    rows = g.measure(item_at(offsets, lengths.shape[0])) if total is None else total
    return Ragged(g.iota([rows], 0), (offsets,))


def end_to_end(levels: Sequence[Value]) -> Value:
    """The offsets of several batches, as those of one."""
    return offsets_from(g.concat([_differences(level) for level in levels], 0))


def _differences(offsets: Value) -> Value:
    count = offsets.shape[0] - 1
    return g.slice_axis(offsets, 0, 1, count) - g.slice_axis(offsets, 0, 0, count)


def evenly_cut(rows: Value, count: Size, length: Size) -> Ragged:
    return Ragged(rows, (g.iota([count + 1], 0) * length,))


def one_each(integers: Value, count: Size, noun: str) -> Value:
    """As an int64 vector, with an element for each of `count` sequences."""
    fits = integers.dtype.kind in "iu" and g.sizes_equal(integers.size, count)
    g.require(fits, f"needs one integer {noun} for each sequence, got {integers}")
    return g.cast(g.reshape(integers, (count,)), g.INT64)


def item_at(vector: Value, position: Size) -> Value:
    return g.reshape(g.slice_axis(vector, 0, position, 1), ())


ANY_ID = -1


@dataclass(frozen=True, eq=False)
class SelectedRows(Structured):
    """A tensor of `height` rows, zero except that each row of `values` is added at its position in `rows`."""

    noun = "selected rows"
    rows: Value
    height: Size
    """ANY_ID in the gradient of a growing table."""
    merged: bool = False
    """Whether Fluid would list each row once, in rising order. That work is put off until it can be seen."""


@dataclass(frozen=True, eq=False)
class GrowingTable(Composite):
    """It stays outside the step, which asks for its rows by id."""

    noun = "a growing table"
    name: str
    shape: tuple[int, ...]
    dtype: DType
    changes: tuple[Value, Value] | None = None
    """Distinct ids, and the rows that they are to have after the step."""

    @classmethod
    def declared_as(cls, var: VarDesc) -> GrowingTable:
        if len(var.shape) != 2:
            raise user_line().error(f"the growing table {var.name} must be a matrix, not {list(var.shape)}")
        return cls(var.name, tuple(var.shape), NUMPY_TYPES[var.dtype])


@dataclass(frozen=True, eq=False)
class Saved(Composite):
    """An operator's own trace, which its gradient differentiates. So a loop is never traced, or run, twice."""

    noun = "saved steps"
    inputs: dict[str, list[Held | None]]
    """By slot, each an alias of what the operator was given."""
    outputs: dict[str, list[Held | None]]


def aliased(held: Held | None) -> Held | None:
    tensor = None if held is None else tensor_of(held)
    return (
        held
        if held is None or tensor is None or not g.is_differentiable(tensor)
        else with_tensor(held, g.alias(tensor))
    )
