"""Immutable lists of tensors on the heap, for loops to carry as one scalar. The empty list is 0.

A list is the handle of a node: a header, then a record for each of a run of indices. A record is the handle of a
tensor, its length in bytes, and any notes of the caller's. It hides what the lists behind the node have at its index.

A list's cotangent is a list too. There a node may join two lists, whose entries at one index then count as their sum,
and a record may have no tensor and only hide.
"""

from collections.abc import Sequence

from headrace.graph.autodiff import ADDITIONS, is_differentiable, with_gradient
from headrace.graph.core import INT64, LIST, Array, DType, Value
from headrace.graph.elementwise import as_value, cast, equal, full, maximum, where
from headrace.graph.heap import heap_words, keep, recall
from headrace.graph.indexing import scatter_rows
from headrace.graph.measuring import LARGEST_SIZE, measure
from headrace.graph.ordering import cumulative_sum
from headrace.graph.reductions import reduce_sum
from headrace.graph.routines import routine
from headrace.graph.views import concat, reshape, slice_axis
from headrace.sizes import Shape, Size, product

LINK, SIDE, FIRST, COUNT, WIDTH, NODES, LOWEST, LENGTH, JUMP, JUMPED, JUMP_LOWEST, JUMP_END, HEADER = range(13)
"""A header's words, in four groups:

- the list behind the node, and a second with no more nodes;
- the first index, the number and the width of its own records;
- the number of nodes that it leads to, and the range of their indices;
- a node further along the links, how far that is, and the range of indices on the way. The distances follow the
  skew-binary numbers, so a search of a list that was written in order takes logarithmic time.
"""

NOTES = 2
"""Where in a record the caller's notes begin."""

_DEEPEST = 64
"""A search takes the smaller of two joined lists first, so no more than this many can be waiting."""


def empty() -> Value:
    return as_value(0, LIST)


def _words(*scalars: Value | Size) -> Value:
    return concat([reshape(cast(as_value(each, INT64), INT64), (1,)) for each in scalars], 0)


def _heap(items: Value) -> Value:
    return heap_words(cast(items, INT64))


def _field(words: Array, node: int, field: int) -> int:
    word = 0
    if node != 0:
        word = words[node // 8 + field]
    return word


def _header(item: int, words: Array, given: Array, header: Array, count: int, width: int) -> None:
    link, side, first = given[LINK], given[SIDE], given[FIRST]
    assert first >= 0 and first < LARGEST_SIZE, "the index is negative, or too large"
    if side != 0 and (link == 0 or _field(words, side, NODES) > _field(words, link, NODES)):
        link, side = side, link
    header[LINK], header[SIDE], header[FIRST], header[COUNT], header[WIDTH] = link, side, first, count, width
    header[NODES] = 1 + _field(words, link, NODES) + _field(words, side, NODES)

    lowest, end = first if count > 0 else LARGEST_SIZE, first + count
    if side != 0:
        lowest, end = min(lowest, _field(words, side, LOWEST)), max(end, _field(words, side, LENGTH))
    header[LOWEST] = lowest if link == 0 else min(lowest, _field(words, link, LOWEST))
    header[LENGTH] = max(end, _field(words, link, LENGTH))

    jump, jumped = link, 1
    if link != 0 and _field(words, link, JUMPED) == _field(words, _field(words, link, JUMP), JUMPED):
        for _ in range(2):
            lowest, end = min(lowest, _field(words, jump, JUMP_LOWEST)), max(end, _field(words, jump, JUMP_END))
            jump, jumped = _field(words, jump, JUMP), jumped + _field(words, jump, JUMPED)
    header[JUMP], header[JUMPED], header[JUMP_LOWEST], header[JUMP_END] = jump, jumped, lowest, end


def _node(link: Value, side: Value, first: Value | int, records: Value) -> Value:
    inputs = [_heap(maximum(link, side)), _words(link, side, first)]
    [header] = routine(_header, inputs, [((HEADER,), INT64)], count=records.shape[0], width=records.shape[1])
    return cast(keep(concat([header, reshape(records, (records.size,))], 0)), LIST)


def _one_record(link: Value, index: Value, *record: Value | Size) -> Value:
    return _node(link, empty(), index, reshape(_words(*record), (1, len(record))))


def join(a: Value, b: Value) -> Value:
    """The sum of two cotangents."""
    return where(equal(a, 0), b, where(equal(b, 0), a, _node(a, b, 0, full((0, NOTES), 0, INT64))))


ADDITIONS[LIST] = join


def _length(item: int, words: Array, root: Array, length: Array) -> None:
    length[0] = _field(words, root[0], LENGTH)


def length(items: Value) -> Value:
    """One more than the highest index."""
    return reshape(routine(_length, [_heap(items), _words(items)], [((1,), INT64)])[0], ())


def write(items: Value, index: Value, x: Value, notes: Sequence[Value | Size] = ()) -> Value:
    """A list like `items`, with `x` at `index`."""
    written = _one_record(items, index, keep(x), x.size * x.dtype.itemsize, *notes)
    return with_gradient(written, [items, index, x], _unwrite)


def _unwrite(cotangent: Value, items: Value, index: Value, x: Value) -> Sequence[Value | None]:
    # Nothing older can have an index past the end, so appending leaves no trace.
    older = where(index < length(items), hide(cotangent, index), cotangent)
    return older, None, total(cotangent, index, x.shape, x.dtype) if is_differentiable(x) else None


def hide(cotangent: Value, index: Value) -> Value:
    return _one_record(cotangent, index, 0, 0)


def write_rows(x: Value, offsets: Value, notes: Sequence[Value] = ()) -> Value:
    """A list whose entries are the rows of `x` between `offsets`. Each of `notes` has a word for each entry."""
    count, row_bytes = offsets.shape[0] - 1, product(x.shape[1:]) * x.dtype.itemsize
    starts, ends = (slice_axis(offsets, 0, first, count) * row_bytes for first in (0, 1))
    records = concat([reshape(column, (count, 1)) for column in (starts + keep(x), ends - starts, *notes)], 1)
    return with_gradient(_node(empty(), empty(), 0, records), [x, offsets], _unwrite_rows)


def _unwrite_rows(cotangent: Value, x: Value, offsets: Value) -> Sequence[Value | None]:
    return total_rows(cotangent, offsets, x.shape, x.dtype) if is_differentiable(x) else None, None


def _find(item: int, words: Array, given: Array, table: Array) -> None:
    node, first, missing = given[0], given[1], len(table)
    while node != 0 and missing > 0:
        at = node // 8
        for index in range(
            max(words[at + FIRST], first), min(words[at + FIRST] + words[at + COUNT], first + len(table))
        ):
            if table[index - first, 0] == 0:
                missing -= 1
                record = at + HEADER + (index - words[at + FIRST]) * words[at + WIDTH]
                for word in range(min(words[at + WIDTH], table.shape[1])):
                    table[index - first, word] = words[record + word]
        is_near = first < words[at + JUMP_END] and first + len(table) > words[at + JUMP_LOWEST]
        node = words[at + LINK] if is_near else words[at + JUMP]
    assert missing == 0, "reads the array at an index where nothing was written"


def records(items: Value, first: Value | int, count: Size, notes: int) -> Value:
    """A row for each of `count` indices of a list that is no cotangent. Notes that were not made are 0."""
    return routine(_find, [_heap(items), _words(items, first)], [((count, NOTES + notes), INT64)])[0]


def read(items: Value, index: Value, handle: Value, shape: Shape, dtype: DType) -> Value:
    """The entry at `index`, whose record gave `handle` and `shape`."""
    return with_gradient(recall(handle, shape, dtype), [items, index], _unread)


def _unread(cotangent: Value, items: Value, index: Value) -> Sequence[Value | None]:
    return write(empty(), index, cotangent), None


def read_rows(items: Value, offsets: Value, handles: Value, row: Shape, dtype: DType) -> Value:
    """All the entries, one after another from `offsets`, given the handle of each row."""
    return with_gradient(recall(handles, row, dtype), [items, offsets], _unread_rows)


def _unread_rows(cotangent: Value, items: Value, offsets: Value) -> Sequence[Value | None]:
    return write_rows(cotangent, offsets), None


def _terms(
    item: int,
    words: Array,
    given: Array,
    offsets: Array,
    places: Array,
    found: Array,
    terms: Array,
    waiting: Array,
    row_bytes: int,
) -> None:
    """Count the rows that add up to one entry. If there is room, list the handle and the destination of each."""
    node, index, rows, depth = given[0], given[1] + item, offsets[item + 1] - offsets[item], 0
    while node != 0:
        at = node // 8
        node, position = 0, index - words[at + FIRST]
        if position >= 0 and position < words[at + COUNT]:
            record = at + HEADER + position * words[at + WIDTH]
            if words[record] != 0:
                assert words[record + 1] == rows * row_bytes, "a gradient in the array is not the size of its tensor"
                for row in range(rows if terms.shape[1] > 0 else 0):
                    terms[0, places[item] + found[item] + row] = words[record] + row * row_bytes
                    terms[1, places[item] + found[item] + row] = offsets[item] + row
                found[item] += rows
        elif index < words[at + JUMP_LOWEST] or index >= words[at + JUMP_END]:
            node = words[at + JUMP]
        else:
            node = words[at + LINK]
            if words[at + SIDE] != 0:
                waiting[item, depth] = node
                node, depth = words[at + SIDE], depth + 1
        if node == 0 and depth > 0:
            depth -= 1
            node = waiting[item, depth]


def _summands(cotangent: Value, first: Value | int, offsets: Value, row: Shape, dtype: DType) -> tuple[Value, Value]:
    count, row_bytes = offsets.shape[0] - 1, product(row) * dtype.itemsize

    def search(places: Value, room: Size) -> list[Value]:
        inputs = [_heap(cotangent), _words(cotangent, first), offsets, places]
        outputs = [((count,), INT64), ((2, room), INT64), ((count, _DEEPEST), INT64)]
        return routine(_terms, inputs, outputs, items=count, work=count * _DEEPEST, row_bytes=row_bytes)

    found = search(offsets, 0)[0]
    room = measure(reduce_sum(found))
    terms = search(offsets * 0 if count == 1 else cumulative_sum(found) - found, room)[1]
    handles, destinations = (reshape(slice_axis(terms, 0, which, 1), (room,)) for which in (0, 1))
    return recall(handles, row, dtype), destinations


def total(cotangent: Value, index: Value, shape: Shape, dtype: DType) -> Value:
    """The sum of what a cotangent has at `index`: zeros if nothing."""
    return reduce_sum(_summands(cotangent, index, _words(0, 1), shape, dtype)[0], [0])


def total_rows(cotangent: Value, offsets: Value, shape: Shape, dtype: DType) -> Value:
    """The sum at every index, one after another from `offsets`, in a tensor of `shape`."""
    return scatter_rows(*_summands(cotangent, 0, offsets, shape[1:], dtype), shape[0])
