"""Matrix products."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.samples import Sample, floats
from headrace.sizes import product


@operator(
    "X Y -> Out",
    gradient="Out@GRAD X Y -> X@GRAD Y@GRAD",
    samples=[
        Sample(floats(5, 3, 2), floats(6, 7)),
        Sample(floats(2, 3, 4), floats(2, 2, 3, 2), x_num_col_dims=2, y_num_col_dims=2),
    ],
    rejects=[(Sample(floats(5, 3), floats(4, 7)), "3 is not 4")],
)
def mul(x: Value, y: Value, *, x_num_col_dims: int = 1, y_num_col_dims: int = 1) -> Value:
    """The product of `x` and `y`, each flattened to a matrix after that many leading axes."""
    g.require(0 < x_num_col_dims < x.rank, f"cannot flatten {x} after {x_num_col_dims} axes")
    g.require(0 < y_num_col_dims < y.rank, f"cannot flatten {y} after {y_num_col_dims} axes")
    rows, columns = x.shape[:x_num_col_dims], y.shape[y_num_col_dims:]
    x = g.reshape(x, (*rows, product(x.shape[x_num_col_dims:])))
    y = g.reshape(y, (product(y.shape[:y_num_col_dims]), product(columns)))
    return g.reshape(g.matmul(x, y), rows + columns)


def _swapped(x: Value, swap: bool) -> Value:
    return g.move_axis(x, -1, -2) if swap else x


@operator(
    "X Y -> Out",
    gradient="Out@GRAD X Y -> X@GRAD Y@GRAD",
    samples=[
        Sample(floats(5, 2, 3, 4), floats(5, 2, 7, 4), transpose_Y=True, alpha=0.5),
        Sample(floats(4, 3), floats(4, 5), transpose_X=True),
        Sample(floats(2, 3, 4), floats(4, 5)),
        Sample(floats(3, 4), floats(2, 4, 5)),
        Sample(floats(4), floats(4)),
        Sample(floats(4), floats(3), transpose_X=True, transpose_Y=True),
        Sample(floats(2, 3, 4), floats(4)),
        Sample(floats(4), floats(4, 5)),
        Sample(floats(2, 1, 3, 4), floats(5, 4, 2)).against(np.matmul),
    ],
    rejects=[
        (Sample(floats(5, 3), floats(4, 7)), "3 is not 4"),
        (Sample(floats(2, 2), floats(2, 2), head_number=2), "head_number=2 is not supported"),
    ],
)
def matmul(
    x: Value,
    y: Value,
    *,
    transpose_X: bool = False,
    transpose_Y: bool = False,
    alpha: float = 1.0,
    head_number: int = 1,
) -> Value:
    """The product over the last two axes. A vector is a row on the left and a column on the right."""
    g.require(head_number == 1, f"the attribute head_number={head_number} is not supported")
    left = _swapped(g.reshape(x, (1, *x.shape)) if x.rank == 1 else x, transpose_X)
    right = _swapped(g.reshape(y, (*y.shape, 1)) if y.rank == 1 else y, transpose_Y)
    out = g.matmul(left, right)
    rows = () if x.rank == 1 and not transpose_X else out.shape[-2:-1]
    columns = () if y.rank == 1 and not transpose_Y else out.shape[-1:]
    out = g.reshape(out, out.shape[:-2] + rows + columns or (1,))
    return out if alpha == 1 else out * alpha
