"""NumPy's indexing, on values: slices first, and then one gather along the axes that numbers or tensors index."""

from collections.abc import Iterator, Sequence
from typing import Literal

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.indexing import ReplaceRows
from headrace.graph.sources import Input
from headrace.graph.views import Pad, Slice
from headrace.ops.selected_rows import distinct_ids
from headrace.sizes import Size, product
from headrace.theano.tensor.shapes import size_from

Entry = Literal["index", "new"] | tuple[bool, bool, bool]
"""A number or tensor of them, a new axis, or a slice with which of its start, stop and step are given."""

OUTSIDE = "is outside an axis of"


def _clamped(given: Value, size: Value, low: int) -> Value:
    """A slice's end, within [low, size + low]."""
    at = g.where(given < 0, given + size, given)
    return g.where(at < 0, low, g.where(at < size + low, at, size + low))


def _span(size: Size, start: Value | None, stop: Value | None, step: int) -> tuple[Size, Size]:
    """The lowest position in a slice, and how many it has."""
    if start is None and stop is None and abs(step) == 1:
        return 0, size
    whole, low = g.as_value(size, g.INT64), -(step < 0)
    ends = [g.as_value(low, g.INT64), whole + low][:: 1 if step > 0 else -1]
    first, last = (end if given is None else _clamped(given, whole, low) for given, end in zip((start, stop), ends))
    count = -g.floor_divide(first - last, g.as_value(step, g.INT64)) if abs(step) > 1 else (last - first) * step
    count = g.where(count < 0, 0, count)
    lowest = first if step > 0 else g.where(count > 0, first + (count - 1) * step, 0)
    return size_from(lowest), size_from(count)


class Selection:
    """A part of tensors of one shape."""

    def __init__(self, shape: Sequence[Size], entries: Sequence[Entry], operands: Sequence[Value]) -> None:
        self._whole, self._original = list(shape), tuple(shape)
        self._spans: list[tuple[Size, int, Size]] = []
        self._flipped: list[int] = []
        self._indices: dict[int, Value | None] = {}
        """By axis. None for a number that is known, and so was sliced out."""
        given = iter(g.cast(each, g.INT64) for each in operands)
        for axis, entry in enumerate(entries):
            if entry == "new":
                self._whole.insert(axis, 1)
            self._spans.append(self._span_of(axis, entry, given))
        self._sliced = [count for _, _, count in self._spans]
        self._others = [axis for axis in range(len(entries)) if axis not in self._indices]
        self._positions, picked = self._flat_positions()
        # As in NumPy, the indices' axes go first unless they stood together.
        axes, rest = list(self._indices), [self._sliced[axis] for axis in self._others]
        self._place = axes[0] if axes and axes[-1] - axes[0] < len(axes) else 0
        self._picked, self._rest = picked, rest
        self.shape = (*rest[: self._place], *picked, *rest[self._place :])

    def _span_of(self, axis: int, entry: Entry, given: Iterator[Value]) -> tuple[Size, int, Size]:
        size = self._whole[axis]
        if entry == "new":
            return 0, 1, 1
        if entry == "index":
            index = next(given)
            known = g.known_integers(index) if index.rank == 0 else None
            if known is not None and isinstance(number := known[0], int):
                g.require(g.size_at_least(size, max(number + 1, -number)), f"the index {number} {OUTSIDE} {size}")
                self._indices[axis] = None
                return number + (size if number < 0 else 0), 1, 1
            index = g.check(index, (index >= -size) & (index < size), f"the index {{value}} {OUTSIDE} {{0}}", size)
            self._indices[axis] = g.where(index < 0, index + size, index)
            return 0, 1, size
        start, stop, stride = (next(given) if is_given else None for is_given in entry)
        step = 1 if stride is None else g.fixed(g.measure(stride))
        g.require(step != 0, "a slice's step cannot be zero")
        self._flipped += [axis] * (step < 0)
        lowest, count = _span(size, start, stop, step)
        return lowest, abs(step), count

    def _flat_positions(self) -> tuple[Value | None, tuple[Size, ...]]:
        """Among the indexed axes together, and the shape of the indices together."""
        flat = None
        for axis, index in self._indices.items():
            if index is not None:
                flat = index if flat is None else flat * self._sliced[axis] + index
        return (None, ()) if flat is None else (g.reshape(flat, [flat.size]), flat.shape)

    @property
    def _rows(self) -> Size:
        return product(self._sliced[axis] for axis in self._indices)

    def _views(self) -> tuple[tuple[Size, ...], tuple[int, ...]]:
        return tuple(start for start, _, _ in self._spans), tuple(step for _, step, _ in self._spans)

    @property
    def _is_whole(self) -> bool:
        return self._sliced == self._whole and all(span[:2] == (0, 1) for span in self._spans)

    def _result_order(self) -> list[int]:
        picked, rest = list(range(len(self._picked))), [len(self._picked) + at for at in range(len(self._rest))]
        return rest[: self._place] + picked + rest[self._place :]

    def take(self, x: Value) -> Value:
        x = g.reshape(x, self._whole)
        x = x if self._is_whole else Slice(*self._views(), tuple(self._sliced))(x)
        x = g.flip(x, self._flipped) if self._flipped else x
        if self._positions is None:
            return g.reshape(x, self.shape)
        rows = g.reshape(g.transpose(x, [*self._indices, *self._others]), (self._rows, *self._rest))
        rows = g.reshape(g.take_rows(rows, self._positions), (*self._picked, *self._rest))
        return g.transpose(rows, self._result_order())

    def _is_rows_of_table(self, x: Value) -> bool:
        """If so, a change to it costs only those rows when it updates a shared variable."""
        is_table = x.rank > 0 and isinstance((x.inputs[0] if isinstance(x.op, ReplaceRows) else x).op, Input)
        spans = zip(self._spans[1:], self._whole[1:])
        are_whole = all(span == (0, 1, size) for span, size in spans) and {*self._indices, *self._flipped} <= {0}
        return is_table and are_whole and len(self._whole) == x.rank

    def _distinct_rows(self, part: Value, last_wins: bool) -> tuple[Value, Value]:
        """Each position once, and the rows of `part` for it."""
        start, step, count = self._spans[0]
        positions = g.iota([count], 0) * step + start if self._positions is None else self._positions
        rows = g.reshape(part, (*positions.shape, *self._whole[1:]))
        if not self._picked:
            return positions, g.flip(rows, [0]) if self._flipped else rows
        distinct, numbers = distinct_ids(positions)
        if last_wins:
            last = g.scatter_rows(g.iota(numbers.shape, 0), numbers, distinct.shape[0], "maximum")
            return distinct, g.take_rows(rows, last)
        return distinct, g.scatter_rows(rows, numbers, distinct.shape[0])

    def added(self, x: Value, part: Value) -> Value:
        if self._is_rows_of_table(x):
            return _with_rows(x, *self._distinct_rows(part, last_wins=False), adds=True)
        return x + self._spread(part, last_wins=False)

    def replaced(self, x: Value, part: Value) -> Value:
        if self._is_rows_of_table(x):
            return _with_rows(x, *self._distinct_rows(part, last_wins=True), adds=False)
        is_hit = self._spread(g.full(self.shape, 1, g.INT32), last_wins=True) > 0
        return g.where(is_hit, self._spread(part, last_wins=True), x)

    def _spread(self, part: Value, last_wins: bool) -> Value:
        """`part` in its places, amid zeros."""
        if (positions := self._positions) is None:
            x = g.reshape(part, self._sliced)
        else:
            rows = g.reshape(g.transpose(part, _inverse(self._result_order())), (*positions.shape, *self._rest))
            if last_wins:
                last = g.scatter_rows(g.iota(positions.shape, 0), positions, self._rows, "maximum")
                rows = g.where(g.along_axis(last >= 0, 0, rows.rank), g.take_rows(rows, last), 0)
            else:
                rows = g.scatter_rows(rows, positions, self._rows)
            order = [*self._indices, *self._others]
            x = g.transpose(g.reshape(rows, [self._sliced[axis] for axis in order]), _inverse(order))
        x = g.flip(x, self._flipped) if self._flipped else x
        return g.reshape(x if self._is_whole else Pad(*self._views(), tuple(self._whole), 0)(x), self._original)


def _with_rows(x: Value, positions: Value, rows: Value, adds: bool) -> Value:
    """Two changes in succession become one, or the table between them would have to be made."""
    if not isinstance(x.op, ReplaceRows):
        return _put(x, positions, rows, adds)
    table, earlier, earlier_rows = x.inputs
    both, numbers = distinct_ids(g.concat([earlier, positions], 0))
    first, second = g.split(numbers, [*earlier.shape, *positions.shape], 0)
    touched = g.replace_rows(g.take_rows(table, both), first, earlier_rows)
    return g.replace_rows(table, both, _put(touched, second, rows, adds))


def _put(x: Value, positions: Value, rows: Value, adds: bool) -> Value:
    return g.replace_rows(x, positions, g.take_rows(x, positions) + rows if adds else rows)


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)
