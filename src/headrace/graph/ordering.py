"""Work along a row in which each step needs the one before: running sums, and sorting."""

from collections.abc import Sequence

from headrace.graph.autodiff import with_gradient
from headrace.graph.core import INT64, Array, Value
from headrace.graph.facts import require, size_at_least
from headrace.graph.routines import routine
from headrace.graph.views import flip, reshape
from headrace.sizes import Size, product


def _as_rows(x: Value) -> Value:
    return reshape(x, (product(x.shape[:-1]), x.shape[-1]))


def _running_sums(row: int, x: Array, sums: Array) -> None:
    total = 0
    for i in range(x.shape[1]):
        total += x[row, i]
        sums[row, i] = total


def _sum_backwards(cotangent: Value, x: Value) -> Sequence[Value]:
    return [flip(cumulative_sum(flip(cotangent, [x.rank - 1])), [x.rank - 1])]


def cumulative_sum(x: Value) -> Value:
    """Along the last axis."""
    rows = _as_rows(x)
    [sums] = routine(_running_sums, [rows], [(rows.shape, x.dtype)], items=rows.shape[0], work=16 * x.size)
    return with_gradient(reshape(sums, x.shape), [x], _sum_backwards)


def _ranks_below(x: Array, row: int, i: int, j: int) -> bool:
    a, b = x[row, i], x[row, j]
    return bool(a < b or (a == a and b != b) or ((a == b or (a != a and b != b)) and i > j))


def _sink(x: Array, row: int, heap: Array, place: int, size: int) -> None:
    """Restore a heap whose root ranks lowest."""
    moving = heap[row, place]
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and _ranks_below(x, row, heap[row, child + 1], heap[row, child]):
            child += 1
        if not _ranks_below(x, row, heap[row, child], moving):
            break
        heap[row, place] = heap[row, child]
        place = child
    heap[row, place] = moving


def _make_heap(x: Array, row: int, heap: Array, size: int) -> None:
    for i in range(size // 2 - 1, -1, -1):
        _sink(x, row, heap, i, size)


def _sort_heap(x: Array, row: int, heap: Array, size: int) -> None:
    for last in range(size - 1, 0, -1):
        heap[row, 0], heap[row, last] = heap[row, last], heap[row, 0]
        _sink(x, row, heap, 0, last)


def _top_positions(row: int, x: Array, top: Array) -> None:
    count = top.shape[1]
    for i in range(count):
        top[row, i] = i
    _make_heap(x, row, top, count)
    for i in range(count, x.shape[1] if count > 0 else 0):
        if _ranks_below(x, row, top[row, 0], i):
            top[row, 0] = i
            _sink(x, row, top, 0, count)
    _sort_heap(x, row, top, count)


def arg_top(x: Value, count: Size) -> Value:
    """Positions of the `count` largest on the last axis, largest first. Ties keep their order; NaN is largest."""
    fits = x.rank > 0 and size_at_least(count, 0) and size_at_least(x.shape[-1], count)
    require(fits, f"cannot take the top {count} of each row of {x}")
    rows = _as_rows(x)
    [top] = routine(_top_positions, [rows], [((rows.shape[0], count), INT64)], items=rows.shape[0], work=64 * x.size)
    return reshape(top, (*x.shape[:-1], count))


def _top_positions_above(row: int, x: Array, wanted: Array, top: Array, counts: Array, *, floor: float) -> None:
    room, count, i = min(wanted[row], top.shape[1]), 0, 0
    while i < x.shape[1] and count < room:
        if x[row, i] > floor:
            top[row, count] = i
            count += 1
        i += 1
    _make_heap(x, row, top, count)
    if count > 0:
        lowest = x[row, top[row, 0]]
        for later in range(i, x.shape[1]):
            if x[row, later] > lowest:
                top[row, 0] = later
                _sink(x, row, top, 0, count)
                lowest = x[row, top[row, 0]]
    _sort_heap(x, row, top, count)
    counts[row] = count


def arg_top_above(x: Value, floor: float, wanted: Value, room: Size) -> list[Value]:
    """`arg_top` for a matrix, among the elements above `floor`, and with a number `wanted` for each row.

    Gives `room` positions for each row, and how many of them it found.
    """
    rows = x.shape[0]
    outputs = [((rows, room), INT64), ((rows,), INT64)]
    return routine(_top_positions_above, [x, wanted], outputs, items=rows, work=16 * x.size, floor=floor)
