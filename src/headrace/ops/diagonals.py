"""Diagonals and triangles of matrices. A positive offset is above the main diagonal."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Long
from headrace.ops.constants import checked_shape, element_type
from headrace.ops.define import operator
from headrace.ops.samples import Sample, floats, ints
from headrace.program.desc import VarType
from headrace.sizes import Shape, largest, smallest


def _offsets(shape: Shape) -> Value:
    """Which diagonal each element of a matrix is on."""
    return g.iota(shape, 1) - g.iota(shape, 0)


def _matrix_last(x: Value, dim1: int, dim2: int) -> list[int]:
    """The axes of `x`, with those two at the end."""
    pair = [g.axis_of(x, dim1), g.axis_of(x, dim2)]
    g.require(pair[0] != pair[1], f"dim1 and dim2 must be different axes, got {dim1} and {dim2}")
    return [axis for axis in range(x.rank) if axis not in pair] + pair


@operator(
    "-> Out",
    samples=[Sample(num_rows=3), Sample(num_rows=2, num_columns=4, dtype=VarType.INT64)],
    rejects=[(Sample(num_rows=-2, num_columns=1), "has a negative size")],
)
def eye(*, num_rows: Long, num_columns: Long = -1, dtype: int = VarType.FP32) -> Value:
    shape = checked_shape((num_rows, num_rows if num_columns == -1 else num_columns))
    return g.cast(g.equal(_offsets(shape), 0), element_type(dtype))


@operator(
    "Input -> Out",
    lod_from="",
    samples=[
        Sample(floats(5, 3)),
        Sample(floats(2, 3), offset=2, dim1=2, dim2=0),
        Sample(ints(2, 4, 3), offset=-1, dim1=1, dim2=-1),
    ],
    rejects=[(Sample(floats(2, 3), dim1=2), "must be different axes"), (Sample(floats(3), dim1=2), "has no axis 2")],
)
def diag_embed(x: Value, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Value:
    """Each row of `x` becomes a diagonal of a square matrix, whose axes are `dim1` and `dim2` of the result."""
    rows = g.pad(x, [(0, abs(offset))])
    side = rows.shape[-1]
    spread = g.reshape(rows, x.shape[:-1] + ((side, 1) if offset > 0 else (1, side)))
    matrices = g.where(g.equal(_offsets((side, side)), offset), spread, 0)
    order = _matrix_last(matrices, dim1, dim2)
    return g.transpose(matrices, [order.index(axis) for axis in range(len(order))])


@operator(
    "Diagonal -> Out",
    lod_from="",
    samples=[Sample(floats(5)), Sample(ints(3, dtype="int32"))],
    rejects=[(Sample(floats(2, 2)), "needs a vector")],
)
def diag(x: Value) -> Value:
    g.require(x.rank == 1, f"needs a vector, got {x}")
    out: Value = diag_embed(x)
    return out


@operator(
    "Input -> Out",
    gradient="Input Out@GRAD -> Input@GRAD",
    lod_from="",
    samples=[
        Sample(floats(5, 3, 4)),
        Sample(floats(3, 2, 4), offset=1, dim1=0, dim2=2),
        Sample(floats(4, 3), offset=1, dim1=1, dim2=0),
        Sample(ints(4, 3), offset=-2),
        Sample(floats(2, 3), offset=5).against(lambda x: x[0, :1] * 0),
    ],
    rejects=[(Sample(floats(2, 3), dim1=1), "must be different axes"), (Sample(floats(3)), "has no axis -2")],
)
def trace(x: Value, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Value:
    """The sum of a diagonal of the matrices on the axes `dim1` and `dim2`, of which the earlier is the rows."""
    *others, first, second = _matrix_last(x, dim1, dim2)
    x = g.transpose(x, [*others, *sorted((first, second))])
    *batch, rows, columns = x.shape
    top, left = max(-offset, 0), max(offset, 0)
    steps = g.iota([largest(smallest(rows - top, columns - left), 0)], 0)
    places = g.along_axis((steps + top) * columns + steps + left, len(batch), len(batch) + 1)
    return g.reshape(g.reduce_sum(g.gather(g.reshape(x, (*batch, rows * columns)), places, -1), [-1]), batch or (1,))


@operator(
    "X -> Out",
    gradient="Out@GRAD -> X@GRAD",
    samples=[
        Sample(floats(5, 3, 4), lower=True),
        Sample(floats(4, 3), lower=True, diagonal=-1),
        Sample(ints(3, 5), lower=False, diagonal=2),
    ],
    rejects=[(Sample(floats(3), lower=True), "needs a matrix")],
)
def tril_triu(x: Value, *, lower: bool, diagonal: int = 0) -> Value:
    g.require(x.rank >= 2, f"needs a matrix or a batch of them, got {x}")
    offsets = _offsets(x.shape[-2:])
    return g.where(offsets <= diagonal if lower else offsets >= diagonal, x, 0)
