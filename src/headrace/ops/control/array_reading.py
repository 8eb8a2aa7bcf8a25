"""Taking tensors out of an array in any of its forms: one entry, or all of them."""

from itertools import accumulate

from headrace import graph as g
from headrace.errors import OperandError
from headrace.graph import Value, lists
from headrace.ops.control.arrays import OFFSET_BYTES, Linked, Listed, Packed, TensorArray, linked
from headrace.ops.control.items import (
    Tensor,
    below,
    concatenated,
    item_count,
    item_range,
    levels_of,
    rows_of,
    size_vector,
    with_levels,
)
from headrace.ops.values import Ragged, item_at, offsets_from, outline
from headrace.sizes import Size, largest, product


class Records:
    """What a list has at `count` indices from `first`."""

    def __init__(self, array: Linked, first: Value | int, count: Size) -> None:
        if array.element is None:
            raise OperandError("reads an array to which nothing was written")
        g.require(not array.is_gradient, "cannot read the gradient of an array that a loop has used")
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


def entry(array: TensorArray, index: Value | int) -> Tensor:
    if isinstance(array, Listed) and isinstance(index, int):
        return array.at(index)
    if not isinstance(array, Packed):
        return _linked_entry(linked(array), g.as_value(index, g.INT64))
    # DynamicRNN sizes its memories by the first step, so even an empty batch has one.
    starts = array.levels[0]
    step = g.checked_index(g.as_value(index, g.INT64), largest(starts.shape[0] - 1, 1), "index")
    bounds = g.take_rows(starts, step + g.iota([2], 0))
    start = 0 if index == 0 else g.measure(item_at(bounds, 0))
    return item_range(below(array.whole, 1), start, g.measure(item_at(bounds, 1) - item_at(bounds, 0)))


def _linked_entry(array: Linked, index: Value) -> Tensor:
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
            places = g.where(is_there, handle + steps * OFFSET_BYTES, g.cast(array.values, g.INT64))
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
    return _joined_from_heap(linked(array))


def _joined_from_heap(array: Linked) -> Ragged:
    found = Records(array, 0, g.measure(lists.length(array.values)))
    g.require(len(found.element.counts) == found.element.least_depth, "the array's tensors differ in LoD level")
    rows = found.rows(found.sizes(0), 1)
    outermost, levels = rows.offsets, []
    for depth in range(found.element.least_depth):
        handles, counts = found.level(depth)
        spans = outline(counts)
        starts = g.take_rows(handles, spans.owners) + spans.positions * OFFSET_BYTES
        levels.append(offsets_from(g.recall(starts + OFFSET_BYTES, (), g.INT64) - g.recall(starts, (), g.INT64)))
        outermost = spans.offsets
    return Ragged(rows.values, (outermost, *reversed(levels)))
