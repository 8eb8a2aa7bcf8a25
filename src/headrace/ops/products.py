"""Products of vectors and matrices, besides `mul` and `matmul`."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.rearranging import rolled
from headrace.ops.requirements import require_alike
from headrace.ops.samples import Sample, floats, ints

_GRADIENT = "Out@GRAD X Y -> X@GRAD Y@GRAD"
_NO_AXIS = 9
"""What Fluid stores for an axis that was not given."""


def _same_shape(x: Value, y: Value) -> Value:
    require_alike(x, y)
    return g.reshape(y, x.shape)


@operator(
    "Input X Y -> Out",
    gradient="Input Out@GRAD X Y -> Input@GRAD X@GRAD Y@GRAD",
    samples=[
        Sample(floats(5, 4), floats(5, 3), floats(3, 4), Alpha=0.5, Beta=-2),
        Sample(floats(1, 4), floats(2, 3), floats(3, 4)).against(lambda bias, x, y: bias + x @ y),
    ],
    rejects=[
        (Sample(floats(2, 2), floats(2, 3), floats(4, 2)), "3 is not 4"),
        (Sample(floats(3, 2), floats(2, 3), floats(3, 2)), "cannot broadcast"),
        (Sample(floats(2, 2), floats(1, 2, 3), floats(3, 2)), "needs matrices"),
    ],
)
def addmm(bias: Value, x: Value, y: Value, *, Alpha: float = 1.0, Beta: float = 1.0) -> Value:
    g.require(x.rank == y.rank == 2, f"needs matrices, got {x} and {y}")
    product = g.matmul(x, y)
    return product * Alpha + g.broadcast(bias, product.shape) * Beta


@operator(
    "X Y -> Out",
    gradient=_GRADIENT,
    samples=[Sample(floats(5, 2, 3), floats(5, 3, 4))],
    rejects=[
        (Sample(floats(2, 3), floats(3, 2)), "batches of matrices"),
        (Sample(*[floats(2, 2, 3)] * 2), "3 is not 2"),
    ],
)
def bmm(x: Value, y: Value) -> Value:
    g.require(x.rank == y.rank == 3, f"needs two batches of matrices, got {x} and {y}")
    return g.contract("bmk,bkn->bmn", x, y)


@operator(
    "X Y -> Out",
    gradient=_GRADIENT,
    lod_from="",
    samples=[Sample(floats(5, 3), floats(5, 3)), Sample(floats(4), floats(4)), Sample(ints(4), ints(4))],
    rejects=[(Sample(floats(3), floats(4)), "must have the same shape")],
)
def dot(x: Value, y: Value) -> Value:
    """Along the last axis, which keeps the size 1."""
    return g.reduce_sum(x * _same_shape(x, y), [-1], keep=True)


@operator(
    "X Y -> Out",
    gradient=_GRADIENT,
    samples=[
        Sample(floats(5, 3, 3), floats(5, 3, 3), dim=-1),
        Sample(floats(2, 3, 3), floats(2, 3, 3)),
        Sample(ints(3, 2), ints(3, 2), dim=0),
    ],
    rejects=[
        (Sample(floats(2, 4), floats(2, 4)), "has no axis of size 3"),
        (Sample(floats(2, 3), floats(2, 3), dim=0), "axis 0 of float32[2, 3] does not have size 3"),
    ],
)
def cross(x: Value, y: Value, *, dim: int = _NO_AXIS) -> Value:
    """Along `dim`, by default the first axis of size 3."""
    y = _same_shape(x, y)
    if dim == _NO_AXIS:
        dim = next((axis for axis, size in enumerate(x.shape) if g.sizes_equal(size, 3)), _NO_AXIS)
        g.require(dim != _NO_AXIS, f"{x} has no axis of size 3")
    g.require(g.sizes_equal(x.shape[g.axis_of(x, dim)], 3), f"axis {dim} of {x} does not have size 3")
    return rolled(x, dim, -1) * rolled(y, dim, 1) - rolled(x, dim, 1) * rolled(y, dim, -1)


@operator(
    "X Y -> Out",
    gradient=_GRADIENT,
    lod_from="",
    samples=[Sample(floats(5, 2), floats(3, 4)), Sample(floats(2), floats(2, 3, 2)), Sample(ints(2, 2), ints(3))],
)
def kron(x: Value, y: Value) -> Value:
    """`numpy.kron`."""
    rank = max(x.rank, y.rank)
    outer, inner = ((1,) * (rank - each.rank) + each.shape for each in (x, y))
    blocks = g.reshape(x, [n for size in outer for n in (size, 1)])
    cells = g.reshape(y, [n for size in inner for n in (1, size)])
    return g.reshape(blocks * cells, [a * b for a, b in zip(outer, inner)])
