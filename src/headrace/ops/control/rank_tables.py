"""Sequences ranked by length, and cut into time steps."""

from dataclasses import dataclass

from headrace import graph as g
from headrace.errors import OperandError
from headrace.graph import Value
from headrace.ops.control.array_reading import joined
from headrace.ops.control.arrays import Packed, TensorArray, linked
from headrace.ops.control.cotangents import packed_like
from headrace.ops.control.define import control_operator
from headrace.ops.control.items import (
    Tensor,
    below,
    grouped,
    item_count,
    item_range,
    levels_of,
    rows_of,
    size_vector,
    take_items,
    with_levels,
)
from headrace.ops.time_major import TimeMajor, time_major
from headrace.ops.values import Composite, Ragged, segment_ids
from headrace.sizes import Size, Symbol


@dataclass(frozen=True, eq=False)
class RankTable(Composite):
    noun = "a rank table"
    levels: tuple[Value, ...]
    """The ranked level, which is last, and those around it."""
    plan: TimeMajor
    """For the items of the ranked sequences."""
    in_hand: tuple[Symbol, Size] | None = None
    """In a scan over its steps: the time, and how many sequences last until then."""

    def lasting(self, time: Value) -> Size:
        """How many sequences are longer than `time`."""
        if self.in_hand is not None and g.known_integers(time) == [self.in_hand[0]]:
            return self.in_hand[1]
        bounds = g.take_rows(self.plan.starts, g.cast(g.reshape(time, ()), g.INT64) + g.iota([2], 0))
        return g.measure(g.slice_axis(bounds, 0, 1, 1) - g.slice_axis(bounds, 0, 0, 1))


def _permuted(x: Tensor, order: Value, inverse: Value, noun: str) -> Tensor:
    fits = g.sizes_equal(item_count(x), order.shape[0])
    g.require(fits, f"the rank table has {order.shape[0]} {noun}, but the input has {item_count(x)}")
    if isinstance(x, Ragged):
        return take_items(x, order, every_one=True)
    return g.permute_rows(g.reshape(x, (*order.shape, *x.shape[1:])), order, inverse)


@control_operator("X -> Out")
def lod_rank_table(x: Ragged, *, level: int = 0) -> RankTable:
    g.require(0 <= level < len(x.levels), f"cannot rank level {level} of sequences with {len(x.levels)}")
    items = g.iota([item_count(below(x, level + 1))], 0)
    return RankTable(x.levels[: level + 1], time_major(Ragged(items, (x.levels[level],))))


@control_operator("RankTable -> Out")
def max_sequence_len(table: RankTable) -> Value:
    return size_vector([table.plan.steps])


@control_operator("X RankTable -> Out", gradient="array_to_lod_tensor RankTable X=Out@GRAD -> Out=X@GRAD")
def lod_tensor_to_array(x: Value | Ragged, table: RankTable) -> Packed:
    """Entry `t` has item `t` of each sequence that has one, longest sequence first."""
    plan, depth = table.plan, len(table.levels)
    sources = plan.sources
    if len(levels_of(x)) >= depth and (own := levels_of(x)[depth - 1]) is not table.levels[-1]:
        sources += _zero_if_same(own, table.levels[-1])  # so that the step waits for the check
    items = _permuted(below(x, depth), sources, plan.destinations, "items")
    return Packed(rows_of(items), (plan.starts, *levels_of(items)), plan)


def _zero_if_same(own: Value, ranked: Value) -> Value:
    """The least offset, once the input's offsets are checked against the rank table's."""
    g.require(g.shapes_equal(own.shape, ranked.shape), "the input and the rank table differ in their sequences")
    message = "the input's sequences must be as long as the rank table's, but offset {position} is {value}"
    return g.reduce_min(g.check(own, g.equal(own, ranked), message))


@control_operator("X RankTable -> Out", gradient="lod_tensor_to_array RankTable X=Out@GRAD -> Out=X@GRAD")
def array_to_lod_tensor(x: TensorArray, table: RankTable) -> Tensor:
    plan = table.plan
    if x.is_gradient and not isinstance(x, Packed):
        x = packed_like(_blank_steps(x, plan), x)
    steps = joined(x)
    if isinstance(x, Packed) and x.plan is plan:
        return grouped(_permuted(below(steps, 1), plan.destinations, plan.sources, "items"), *table.levels)
    times = g.take_rows(segment_ids(plan.starts, plan.sources.shape[0]), plan.destinations)
    sources = g.take_rows(steps.levels[0], times) + plan.destinations - g.take_rows(plan.starts, times)
    is_there = sources < g.take_rows(steps.levels[0], times + 1)
    sources = g.check(sources, is_there, "the array has too few entries, or too few rows in one, for item {position}")
    return grouped(take_items(below(steps, 1), sources), *table.levels)


def _blank_steps(gradient: TensorArray, plan: TimeMajor) -> Packed:
    element = linked(gradient).element
    if element is None:
        raise OperandError("the array is empty")
    row = tuple(size for size in element.shape[1:] if size is not None)
    is_plain = not element.counts and len(row) == len(element.shape) - 1
    g.require(is_plain, "the gradient of steps that are sequences themselves is supported only through a loop")
    return Packed(g.full((*plan.sources.shape, *row), 0, element.dtype), (plan.starts,), plan)


@control_operator("X RankTable -> Out", gradient="reorder_lod_tensor_by_rank_grad RankTable X=Out@GRAD -> Out=X@GRAD")
def reorder_lod_tensor_by_rank(x: Value | Ragged, table: RankTable) -> Tensor:
    return _permuted(x, table.plan.order, table.plan.ranks, "sequences")


@control_operator("X RankTable -> Out")
def reorder_lod_tensor_by_rank_grad(x: Value | Ragged, table: RankTable) -> Tensor:
    return _permuted(x, table.plan.ranks, table.plan.order, "sequences")


@control_operator("X RankTable I -> Out", gradient="shrink_rnn_memory_grad Out@GRAD X -> X@GRAD")
def shrink_rnn_memory(x: Value | Ragged, table: RankTable, i: Value) -> Tensor:
    """The items of `x` for the sequences that last until step `i`."""
    return item_range(x, 0, table.lasting(i))


@control_operator("X Out@GRAD -> X@GRAD")
def shrink_rnn_memory_grad(x: Value | Ragged, cotangent: Value) -> Tensor:
    rows = rows_of(x)
    padded = g.pad(cotangent, [(0, rows.shape[0] - cotangent.shape[0])] + [(0, 0)] * (rows.rank - 1))
    return with_levels(g.reshape(padded, rows.shape), levels_of(x))
