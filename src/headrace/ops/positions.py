"""Reading and writing at positions that a tensor gives, and finding such positions."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.define import operator
from headrace.ops.samples import Sample, bools, exactly, floats, ints
from headrace.sizes import Shape, Size, product


def row_numbers(index: Value, count: Size) -> Value:
    """A vector or a column, as a vector of checked positions."""
    is_column = index.rank == 1 or (index.rank == 2 and g.sizes_equal(index.shape[1], 1))
    g.require(is_column, f"the index must have the shape [N] or [N, 1], got {index}")
    return g.checked_index(g.reshape(index, index.shape[:1]), count, "index")


def _rows(index: Value, x: Value) -> Value:
    return row_numbers(index, x.shape[g.axis_of(x, 0)])


def addressed(x: Value, index: Value) -> tuple[Value, Value, Shape]:
    """For coordinates on the first axes of `x`: those axes as one, the row of each, and the shape of what is there."""
    depth, outer = g.fixed(index.shape[g.axis_of(index, -1)]), index.shape[:-1]
    g.require(depth <= x.rank, f"cannot index {x} with {depth} coordinates")
    rows = g.full(outer, 0, g.INT64)
    for coordinate, size in zip(g.split(index, [1] * depth, -1), x.shape):
        rows = rows * size + g.checked_index(g.reshape(coordinate, outer), size, "index")
    table = g.reshape(x, (product(x.shape[:depth]), *x.shape[depth:]))
    return table, g.reshape(rows, [rows.size]), outer + x.shape[depth:] or (1,)


def _only_last(values: Value, rows: Value, height: Size) -> Value:
    """`values`, with zeros wherever a later one goes to the same row."""
    places = g.iota(rows.shape, 0)
    is_last = g.equal(g.take_rows(g.scatter_rows(places, rows, height, "maximum"), rows), places)
    return g.where(g.along_axis(is_last, 0, values.rank), values, 0)


@operator(
    "X Index -> Out",
    gradient="Index Out@GRAD X -> X@GRAD",
    lod_from="",
    samples=[
        Sample(floats(5, 3, 2), ints(9, high=5), overwrite=False),
        Sample(floats(4), exactly([[3], [0]], "int32")),
        Sample(exactly([[1, 2], [3, 4], [5, 6]]), np.array([1, 0, 1, 1, 0])),
        Sample(ints(4, 2), ints(3, high=4)),
        Sample(floats(0, 2), ints(0)).against(lambda x, index: x),
    ],
    rejects=[
        (Sample(floats(3, 2), np.array([0, 3])), "the index 3 at [1] is outside [0, 3)"),
        (Sample(floats(3, 2), np.array([-1])), "the index -1"),
        (Sample(floats(3, 2), ints(2, 2, high=3)), "[N] or [N, 1]"),
        (Sample(floats(3, 2), floats(2)), "must be an integer"),
    ],
)
def gather(x: Value, index: Value, *, overwrite: bool = True) -> Value:
    """Rows of `x`. With `overwrite`, a row that is taken several times gets only the last gradient, not their sum."""
    return g.take_rows(x, _rows(index, x))


@gather.gradient
def _gather_gradient(index: Value, cotangent: Value, x: Value, *, overwrite: bool = True) -> Value:
    rows, height = _rows(index, x), x.shape[0]
    return g.scatter_rows(_only_last(cotangent, rows, height) if overwrite else cotangent, rows, height)


@operator(
    "X Index -> Out",
    gradient="Index Out@GRAD X -> X@GRAD",
    samples=[
        Sample(floats(5, 3, 2), ints(4, 3, 2, high=3)),
        Sample(floats(3, 4), ints(6, 2, high=3, dtype="int32")),
        Sample(ints(3, 4), ints(1, 1, high=3)),
    ],
    rejects=[
        (Sample(floats(5, 3), np.array([[1, 1], [4, 3]])), "the index 3 at [1] is outside [0, 3)"),
        (Sample(floats(5), ints(2, 2, high=1)), "cannot index float32[5] with 2 coordinates"),
    ],
)
def gather_nd(x: Value, index: Value) -> Value:
    """The last axis of `index` holds coordinates on the first axes of `x`."""
    table, rows, shape = addressed(x, index)
    return g.reshape(g.take_rows(table, rows), shape)


def _cleared(x: Value, rows: Value) -> Value:
    hits = g.scatter_rows(g.full(rows.shape, 1, g.INT64), rows, x.shape[0])
    return g.where(g.along_axis(hits > 0, 0, x.rank), 0, x)


_REPEATED = floats(4, 3), np.array([2, 0, 2]), floats(3, 3)


@operator(
    "X Ids Updates -> Out",
    gradient="Ids Out@GRAD Updates -> Updates@GRAD X@GRAD",
    lod_from="",
    samples=[
        Sample(*_REPEATED).against(lambda x, _, new: np.stack([new[1], x[1], new[2], x[3]])),
        Sample(*_REPEATED, overwrite=False).against(lambda x, _, new: np.stack([new[1], x[1], new[0] + new[2], x[3]])),
        Sample(ints(4, 2), exactly([3, 3], "int32"), ints(2, 2)),
        Sample(ints(4, 2), exactly([3, 3], "int32"), ints(2, 2), overwrite=False),
    ],
    rejects=[
        (Sample(floats(4, 3), np.array([4]), floats(1, 3)), "the index 4 at [0] is outside [0, 4)"),
        (Sample(floats(4, 3), np.array([1]), floats(2, 3)), "cannot put float32[2, 3] in 1 rows"),
    ],
)
def scatter(x: Value, ids: Value, updates: Value, *, overwrite: bool = True) -> Value:
    """`x` with some rows replaced. A row that is named several times gets the last update, or else their sum."""
    rows, height = _rows(ids, x), x.shape[0]
    shape = rows.shape + x.shape[1:]
    g.require(g.shapes_equal(updates.shape, shape), f"cannot put {updates} in {rows.size} rows of {x}")
    updates = g.reshape(updates, shape)
    return _cleared(x, rows) + g.scatter_rows(_only_last(updates, rows, height) if overwrite else updates, rows, height)


@scatter.gradient
def _scatter_gradient(ids: Value, cotangent: Value, updates: Value, *, overwrite: bool = True) -> tuple[Value, Value]:
    rows = _rows(ids, cotangent)
    taken = g.take_rows(cotangent, rows)
    return _only_last(taken, rows, cotangent.shape[0]) if overwrite else taken, _cleared(cotangent, rows)


def _follow_parents(batch: int, ids: Array, parents: Array, paths: Array) -> None:
    for beam in range(ids.shape[2]):
        place = beam
        for time in range(ids.shape[0] - 1, -1, -1):
            assert place >= 0 and place < ids.shape[2], "a parent is outside the beam"
            paths[time, batch, beam] = ids[time, batch, place]
            place = parents[time, batch, place]


@operator(
    "Ids Parents -> Out",
    lod_from="",
    samples=[Sample(ints(5, 2, 3), ints(5, 2, 3, high=3)), Sample(*[ints(1, 1, 2, high=2, dtype="int32")] * 2)],
    rejects=[
        (Sample(ints(2, 1, 2), ints(2, 1, 2, low=2)), "a parent is outside the beam"),
        (Sample(ints(2, 2), ints(2, 2)), "[steps, batch, beam]"),
    ],
)
def gather_tree(ids: Value, parents: Value) -> Value:
    """The ids on the path to each of the last step's candidates, given the candidate that each one came from."""
    fits = ids.rank == 3 and g.shapes_equal(ids.shape, parents.shape) and {ids.dtype.kind, parents.dtype.kind} == {"i"}
    g.require(fits, f"needs two integer tensors of the shape [steps, batch, beam], got {ids} and {parents}")
    inputs, outputs = [ids, parents], [(ids.shape, ids.dtype)]
    return g.routine(_follow_parents, inputs, outputs, items=ids.shape[1], work=8 * ids.size)[0]


@operator(
    "Condition -> Out",
    lod_from="",
    samples=[
        Sample(bools(5, 3, 2)),
        Sample(bools(7)),
        Sample(np.zeros((2, 2), bool)).against(np.argwhere),
        Sample(exactly([[0.0, 0.5], [-2.0, 0.0]])),
    ],
)
def where_index(condition: Value) -> Value:
    """A row of coordinates for each element that is true, or is not 0."""
    hits = g.cast(g.cast(g.reshape(condition, [condition.size]), g.BOOL), g.INT64)
    count = g.measure(g.reduce_sum(hits))
    # A false element adds 0, to the place of the true one before it.
    places = g.scatter_rows(g.iota(hits.shape, 0) * hits, g.maximum(g.cumulative_sum(hits) - 1, 0), count)
    column, shape = g.reshape(places, [count, 1]), condition.shape
    return g.concat([g.fmod(g.floor_divide(column, product(shape[at + 1 :])), n) for at, n in enumerate(shape)], 1)


@operator(
    "Condition X Y -> Out",
    gradient="Condition Out@GRAD X Y -> X@GRAD Y@GRAD",
    lod_from="X",
    samples=[Sample(bools(5, 3), floats(5, 3), floats(5, 3))],
    rejects=[(Sample(floats(3), floats(3), floats(3)), "must be boolean")],
)
def where(condition: Value, x: Value, y: Value) -> Value:
    return g.where(condition, x, y)
