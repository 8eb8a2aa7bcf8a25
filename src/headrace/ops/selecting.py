"""More ways to read and write at positions that a tensor gives."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.positions import addressed, row_numbers
from headrace.ops.samples import Sample, floats, ints


@operator(
    "X Index -> Out",
    gradient="Index Out@GRAD X -> X@GRAD",
    samples=[
        Sample(floats(5, 4, 2), ints(7, high=4), dim=1),
        Sample(floats(3, 2), ints(4, 1, high=3, dtype="int32")),
        Sample(ints(2, 3), ints(2, high=3), dim=-1),
    ],
    rejects=[
        (Sample(floats(4, 2), np.array([0, 2]), dim=1), "the index 2 at [1] is outside [0, 2)"),
        (Sample(floats(4, 2), ints(2, 2, high=2)), "[N] or [N, 1]"),
    ],
)
def index_select(x: Value, index: Value, *, dim: int = 0) -> Value:
    axis = g.axis_of(x, dim)
    return g.gather(x, g.along_axis(row_numbers(index, x.shape[axis]), axis, x.rank), axis)


@operator(
    "X Index -> Out",
    gradient="Index Out@GRAD X -> X@GRAD",
    lod_from="Index",
    samples=[Sample(floats(5, 3), ints(5, 4, high=3)), Sample(ints(2, 4), ints(2, 1, high=4, dtype="int32"))],
    rejects=[
        (Sample(floats(1, 2), np.array([[0, 2]])), "the index 2 at [0, 1] is outside [0, 2)"),
        (Sample(floats(3, 2), ints(2, 2, high=2)), "matrices with as many rows"),
    ],
)
def index_sample(x: Value, index: Value) -> Value:
    """From each row of `x`, the elements that the same row of `index` names."""
    fits = x.rank == index.rank == 2 and g.sizes_equal(x.shape[0], index.shape[0])
    g.require(fits, f"needs two matrices with as many rows, got {x} and {index}")
    return g.gather(x, g.checked_index(index, x.shape[1], "index"), 1)


def _choices(ids: Value, like: Value, count: int) -> Value:
    rows = row_numbers(ids, count)
    g.require(like.rank > 0 and g.sizes_equal(rows.size, like.shape[0]), f"needs an index for each row of {like}")
    return g.along_axis(g.reshape(rows, like.shape[:1]), 0, like.rank)


@operator(
    "Ids X[] -> Out",
    gradient="Ids Out@GRAD -> X@GRAD[]",
    lod_from="",
    samples=[
        Sample(ints(5, 1, high=3, dtype="int32"), [floats(5, 4)] * 3),
        Sample(ints(3, 1, high=2, dtype="int32"), [ints(3, 2, 2)] * 2),
        Sample(np.array([[1], [0]]), [floats(2, 3)] * 2).against(lambda _, xs: np.stack([xs[1][0], xs[0][1]])),
    ],
    rejects=[
        (Sample(np.array([[0], [2]]), [floats(2, 3)] * 2), "the index 2 at [1] is outside [0, 2)"),
        (Sample(ints(3, 1, high=2), [floats(2, 3)] * 2), "an index for each row"),
        (Sample(ints(2, 1, high=2), [floats(2, 3), floats(2, 1)]), "must have the same shape"),
    ],
)
def multiplex(ids: Value, xs: list[Value]) -> Value:
    """Each row comes from the input that `ids` names for it."""
    out, choices = xs[0], _choices(ids, xs[0], len(xs))
    for number, x in enumerate(xs[1:], 1):
        g.require(g.shapes_equal(x.shape, out.shape), f"{xs[0]} and {x} must have the same shape")
        out = g.where(g.equal(choices, number), x, out)
    return out


@multiplex.gradient
def _multiplex_gradient(ids: Value, cotangent: Value, *, output_count: int) -> list[Value]:
    choices = _choices(ids, cotangent, output_count)
    return [g.where(g.equal(choices, number), cotangent, 0) for number in range(output_count)]


@operator(
    "X Index Updates -> Out",
    gradient="Index Out@GRAD Updates -> Updates@GRAD X@GRAD",
    samples=[
        Sample(floats(5, 3, 2), ints(4, 3, 2, high=3), floats(4, 3, 2)),
        Sample(floats(3, 4), ints(6, 2, high=3, dtype="int32"), floats(6)),
        Sample(ints(3, 2), ints(5, 1, high=3), ints(5, 2)),
    ],
    rejects=[
        (Sample(floats(2, 3), np.array([[1, 3]]), floats(1)), "the index 3 at [0] is outside [0, 3)"),
        (Sample(floats(2, 3), ints(4, 1, high=2), floats(4)), "the updates must have the shape [4, 3]"),
    ],
)
def scatter_nd_add(x: Value, index: Value, updates: Value) -> Value:
    """`x` plus each update, at the place from which `gather_nd` would take it."""
    table, rows, shape = addressed(x, index)
    g.require(g.shapes_equal(updates.shape, shape), f"the updates must have the shape {list(shape)}, got {updates}")
    added = g.scatter_rows(g.reshape(updates, rows.shape + table.shape[1:]), rows, table.shape[0])
    return x + g.reshape(added, x.shape)
