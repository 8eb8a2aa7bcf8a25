"""Products, diagonals and triangles. A positive offset is above the main diagonal."""

from collections.abc import Sequence

import numpy as np

from headrace.errors import user_line
from headrace.fluid.framework import DTypeSpec, Variable, convert_np_dtype_to_dtype_
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import named_result, without_gradient
from headrace.fluid.layers.shapes import stack
from headrace.fluid.layers.tensor import assign
from headrace.ops.joining import MAX_PARTS
from headrace.runtime.scope import Array

__all__ = ["addmm", "bmm", "cross", "diag", "diag_embed", "dist", "dot", "eye", "kron", "t", "trace", "tril", "triu"]


def addmm(
    input: Variable, x: Variable, y: Variable, alpha: float = 1.0, beta: float = 1.0, name: str | None = None
) -> Variable:
    """`alpha * matmul(x, y) + beta * input`, for matrices."""
    return LayerHelper("addmm", name=name).emit("addmm", {"Input": input, "X": x, "Y": y}, Alpha=alpha, Beta=beta)


def bmm(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """The product of each pair of matrices from two batches."""
    return LayerHelper("bmm", name=name).emit("bmm", {"X": x, "Y": y})


def dot(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """The inner product along the last axis, which keeps the size 1. `name` is the very name of the result."""
    helper = LayerHelper("dot", name=name)
    return helper.emit("dot", {"X": x, "Y": y}, into=named_result(helper))


def cross(input: Variable, other: Variable, dim: int | None = None) -> Variable:
    """The cross product along `dim`, by default the first axis of size 3: which may be that of the batch."""
    return LayerHelper("cross").emit("cross", {"X": input, "Y": other}, dim=dim)


def kron(x: Variable, y: Variable, out: Variable | None = None, name: str | None = None) -> Variable:
    """The Kronecker product: a copy of `y` for each element of `x`, scaled by it."""
    return LayerHelper("kron", name=name).emit("kron", {"X": x, "Y": y}, into={"Out": out})


def dist(x: Variable, y: Variable, p: float = 2) -> Variable:
    """The `p`-norm of all of `x - y`. It counts the differences for 0, and takes an extreme for an infinite `p`."""
    return LayerHelper("dist").emit("dist", {"X": x, "Y": y}, p=p)


def t(input: Variable, name: str | None = None) -> Variable:
    """The transpose of a matrix. A vector is returned as it is."""
    helper = LayerHelper("t", name=name, input=input)
    if len(helper.input().shape) > 2:
        raise user_line().error(f"t: {input.name} has more than two axes", "use transpose")
    return input if len(input.shape) < 2 else helper.emit("transpose2", {"X": input}, ["Out", "XShape"], axis=[1, 0])[0]


def trace(
    input: Variable, offset: int = 0, dim1: int = 0, dim2: int = 1, out: Variable | None = None, name: str | None = None
) -> Variable:
    """The sum of a diagonal of the matrices on the axes `dim1` and `dim2`, of which the earlier is the rows."""
    helper = LayerHelper("trace", name=name)
    return helper.emit("trace", {"Input": input}, into={"Out": out}, offset=offset, dim1=dim1, dim2=dim2)


def _triangle(helper: LayerHelper, x: Variable, diagonal: int, lower: bool) -> Variable:
    return helper.emit(
        "tril_triu", {"X": x}, into={"Out": helper.create_variable(name=helper.name)}, diagonal=diagonal, lower=lower
    )


def tril(input: Variable, diagonal: int = 0, name: str | None = None) -> Variable:
    """Each matrix, with zeros above that diagonal. `name` is the very name of the result."""
    return _triangle(LayerHelper("tril", name=name), input, diagonal, lower=True)


def triu(input: Variable, diagonal: int = 0, name: str | None = None) -> Variable:
    """Each matrix, with zeros below that diagonal. `name` is the very name of the result."""
    return _triangle(LayerHelper("triu", name=name), input, diagonal, lower=False)


def _as_variable(given: Variable | Array) -> Variable:
    return assign(given) if isinstance(given, np.ndarray) else given


def diag(diagonal: Variable | Array) -> Variable:
    """A square matrix with that vector on its diagonal. No gradient flows back."""
    return without_gradient(LayerHelper("diag").emit("diag", {"Diagonal": _as_variable(diagonal)}))


def diag_embed(input: Variable | Array, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Variable:
    """Each row as a diagonal of a square matrix, on the axes `dim1` and `dim2`. No gradient flows back."""
    inputs = {"Input": _as_variable(input)}
    return without_gradient(LayerHelper("diag_embed").emit("diag_embed", inputs, offset=offset, dim1=dim1, dim2=dim2))


def eye(
    num_rows: int,
    num_columns: int | None = None,
    batch_shape: Sequence[int] | None = None,
    dtype: DTypeSpec = "float32",
) -> Variable:
    """Ones on the diagonal and zeros elsewhere, repeated along leading axes of the sizes `batch_shape`."""
    counts = list(() if batch_shape is None else batch_shape)
    if not all(0 < count <= MAX_PARTS for count in counts):
        raise user_line().error(f"eye: batch_shape needs sizes from 1 to {MAX_PARTS}, got {counts}")
    columns, element = num_rows if num_columns is None else num_columns, convert_np_dtype_to_dtype_(dtype)
    out = without_gradient(LayerHelper("eye").emit("eye", {}, num_rows=num_rows, num_columns=columns, dtype=element))
    for count in reversed(counts):
        out = stack([out] * count)
    return out
