"""Sorting whole rows. For only the first few, `arg_top` is cheaper."""

from headrace.graph.core import INT64, Array, Value
from headrace.graph.routines import routine
from headrace.graph.views import reshape
from headrace.sizes import product


def _precedes(a: float, b: float) -> bool:
    return bool((a < b) | ((a == a) & (b != b)))


def _merge(row: int, keys: Array, places: Array, side: int, start: int, width: int, descending: bool) -> None:
    """Join two sorted runs into one on the other side."""
    middle, end = min(start + width, keys.shape[2]), min(start + 2 * width, keys.shape[2])
    left, right = start, middle
    for i in range(start, end):
        takes_right = int(left == middle)
        if left < middle and right < end:
            a, b = keys[row, side, left], keys[row, side, right]
            takes_right = int(_precedes(a, b) if descending else _precedes(b, a))
        source = left + takes_right * (right - left)  # a branch here would be mispredicted half the time
        keys[row, 1 - side, i], places[row, 1 - side, i] = keys[row, side, source], places[row, side, source]
        left, right = left + 1 - takes_right, right + takes_right


def _merge_sort(row: int, x: Array, order: Array, keys: Array, places: Array, descending: bool) -> None:
    size = x.shape[1]
    for i in range(size):
        keys[row, 0, i], places[row, 0, i] = x[row, i], i
    side, width = 0, 1
    while width < size:
        for pair in range((size + 2 * width - 1) // (2 * width)):
            _merge(row, keys, places, side, 2 * width * pair, width, descending)
        side, width = 1 - side, 2 * width
    for i in range(size):
        order[row, i] = places[row, side, i]


def arg_sort(x: Value, descending: bool = False) -> Value:
    """The positions that sort the last axis. Ties keep their order; NaN is largest."""
    count, size = product(x.shape[:-1]), x.shape[-1]
    outputs = [((count, size), INT64), ((count, 2, size), x.dtype), ((count, 2, size), INT64)]
    rows = reshape(x, (count, size))
    order, _, _ = routine(_merge_sort, [rows], outputs, items=count, work=128 * x.size, descending=descending)
    return reshape(order, x.shape)
