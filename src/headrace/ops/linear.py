"""Matrix products."""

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
