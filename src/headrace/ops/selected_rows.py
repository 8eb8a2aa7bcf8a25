"""Sparse gradients. All but `densified` cost what the rows cost, whatever the height of the table."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.define import operator
from headrace.ops.samples import Sample, floats, selected
from headrace.ops.values import ANY_ID, SelectedRows
from headrace.sizes import Shape

_LOW = 2**31 - 1
_GOLDEN = 2654435769
"""2**32 over the golden ratio. Multiplying by it spreads ids evenly, even if they are in steps."""


def _number_distinct(item: int, ids: Array, numbers: Array, distinct: Array, count: Array, buckets: Array) -> None:
    """Number the ids as they first appear. A bucket holds 1 + a number, and at most half of them fill."""
    found = 0
    for i in range(len(ids)):
        folded = (ids[i] & _LOW) + (ids[i] >> 31 & _LOW) * 1000003 + (ids[i] >> 62)
        bucket = (folded & _LOW) * _GOLDEN % 4294967296 * len(buckets) // 4294967296
        # The id is listed beforehand, so that an empty bucket leads to it too, and only a collision takes a branch.
        distinct[found] = ids[i]
        number = buckets[bucket] - 1 + (1 - min(buckets[bucket], 1)) * (found + 1)
        while distinct[number] != ids[i]:
            bucket = bucket + 1 if bucket + 1 < len(buckets) else 0
            number = buckets[bucket] - 1 + (1 - min(buckets[bucket], 1)) * (found + 1)
        buckets[bucket], numbers[i] = number + 1, number
        found = max(found, number + 1)
    count[0] = found


def distinct_ids(ids: Value) -> tuple[Value, Value]:
    """Each of a vector of ids once, in no particular order, and for each of `ids` its position among those."""
    [listed] = ids.shape
    outputs = [([size], g.INT64) for size in (listed, listed, 1, 2 * listed)]
    numbers, distinct, found, _ = g.routine(_number_distinct, [ids], outputs, work=16 * listed)
    return g.slice_axis(distinct, 0, 0, g.measure(found)), numbers


def without_repeats(x: SelectedRows) -> SelectedRows:
    """The same tensor, with each row listed once."""
    rows, numbers = distinct_ids(x.rows)
    return replace(x, values=g.scatter_rows(x.values, numbers, rows.shape[0]), rows=rows)


def _as_listed(x: SelectedRows) -> SelectedRows:
    """With the rows as Fluid would list them."""
    if not x.merged:
        return x
    x = without_repeats(x)
    order = g.arg_top(-x.rows, x.rows.shape[0])
    return SelectedRows(g.take_rows(x.values, order), g.take_rows(x.rows, order), x.height)


def on_values(
    function: Callable[[Value], Value], x: Value | SelectedRows, linear: bool = False
) -> Value | SelectedRows:
    """Apply an elementwise function to a tensor, or to the rows that are listed. A linear one need not see them."""
    if isinstance(x, Value):
        return function(x)
    x = x if linear else _as_listed(x)
    return replace(x, values=function(x.values))


def full_shape(x: Value | SelectedRows) -> Shape:
    return x.shape if isinstance(x, Value) else (x.height, *x.values.shape[1:])


def densified(x: Value | SelectedRows) -> Value:
    g.require(isinstance(x, Value) or x.height != ANY_ID, "the gradient of a growing table cannot be made dense")
    return x if isinstance(x, Value) else g.scatter_rows(x.values, x.rows, x.height)


def added(parts: Sequence[SelectedRows]) -> SelectedRows:
    values, rows = g.concat([part.values for part in parts], 0), g.concat([part.rows for part in parts], 0)
    return SelectedRows(values, rows, parts[0].height, merged=True)


_REPEATED = selected([4, 1, 4, 0, 4], floats(5, 3), 6)


@operator("X -> Out", samples=[Sample(_REPEATED)])
def merge_selected_rows(x: Value | SelectedRows) -> Value | SelectedRows:
    """A tensor counts as a list of all its rows, here and below."""
    return x if isinstance(x, Value) else replace(x, merged=True)


@operator("X -> Out", samples=[Sample(_REPEATED)])
def get_tensor_from_selected_rows(x: Value | SelectedRows) -> Value:
    return x if isinstance(x, Value) else _as_listed(x).values
