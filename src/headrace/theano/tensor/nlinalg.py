"""Linear algebra, after `numpy.linalg`."""

import math
from functools import reduce
from typing import Any

from headrace.theano.lowering.traced import apply, apply_many
from headrace.theano.problems import problem
from headrace.theano.tensor import matrices, measures
from headrace.theano.tensor.creation import identity_like
from headrace.theano.tensor.diagonals import diag, diagonal, matrix_from, trace
from headrace.theano.tensor.elemwise import cast
from headrace.theano.tensor.products import dot
from headrace.theano.tensor.shapes import sizes_in
from headrace.theano.tensor.type import TensorType
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable

__all__ = [
    "Det",
    "MatrixInverse",
    "MatrixPinv",
    "alloc_diag",
    "det",
    "diag",
    "eig",
    "eigh",
    "extract_diag",
    "matrix_dot",
    "matrix_inverse",
    "matrix_power",
    "norm",
    "pinv",
    "qr",
    "svd",
    "tensorinv",
    "tensorsolve",
    "trace",
]  # fmt: skip

alloc_diag, extract_diag = diag, diagonal


def float_matrix(given: Any, name: str) -> TensorVariable:
    x = matrix_from(given, name)
    return x if x.type.is_float else cast(x, "float64")


def _types(x: TensorVariable, *ranks: int) -> list[TensorType]:
    return [TensorType(x.dtype, [False] * rank) for rank in ranks]


class MatrixInverse:
    def __call__(self, x: Any) -> TensorVariable:
        x = float_matrix(x, "matrix_inverse")
        return apply(matrices.inverse, [x], x.dtype, x.broadcastable)


class MatrixPinv:
    def __call__(self, x: Any) -> TensorVariable:
        x = float_matrix(x, "pinv")
        return apply(matrices.pinv, [x], x.dtype, x.broadcastable[::-1])


class Det:
    def __call__(self, x: Any) -> TensorVariable:
        x = float_matrix(x, "det")
        return apply(matrices.det, [x], x.dtype, [])


matrix_inverse, pinv, det = MatrixInverse(), MatrixPinv(), Det()


def eig(x: Any) -> list[TensorVariable]:
    """It fails if the results are not real."""
    x = float_matrix(x, "eig")
    return apply_many(matrices.eig, [x], _types(x, 1, 2))


def eigh(a: Any, UPLO: str = "L") -> list[TensorVariable]:
    if UPLO not in ("L", "U"):
        raise problem(ValueError, f"UPLO must be L or U, got {UPLO!r}")
    a = float_matrix(a, "eigh")
    return apply_many(matrices.eigh, [a], _types(a, 1, 2), lower=UPLO == "L")


def svd(a: Any, full_matrices: Any = 1, compute_uv: Any = 1) -> Any:
    a = float_matrix(a, "svd")
    types = _types(a, 2, 1, 2) if compute_uv else _types(a, 1)
    results = apply_many(matrices.svd, [a], types, is_full=bool(full_matrices), has_vectors=bool(compute_uv))
    return results if compute_uv else results[0]


def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise problem(ValueError, f"qr's mode must be reduced, complete or r, got {mode!r}")
    a = float_matrix(a, "qr")
    results = apply_many(matrices.qr, [a], _types(a, 2) if mode == "r" else _types(a, 2, 2), mode=mode)
    return results[0] if mode == "r" else results


def matrix_dot(*args: Any) -> TensorVariable:
    return reduce(dot, map(as_tensor_variable, args))


def matrix_power(M: Any, n: int) -> TensorVariable:
    M = matrix_from(M, "matrix_power")
    if n < 2:
        return M if n == 1 else identity_like(M) if n == 0 else matrix_power(matrix_inverse(M), -n)
    root = matrix_power(M, n // 2)
    return matrix_dot(root, root, *[M] * (n % 2))


def norm(x: Any, ord: Any) -> TensorVariable:
    x, ord = as_tensor_variable(x), float(ord) if ord in ("inf", "-inf") else ord
    if (x.ndim, ord) in ((1, None), (2, None), (2, "fro")):
        return measures.norm(x, 2)
    if x.ndim == 1 and not isinstance(ord, str):
        return measures.norm(x, ord)
    if x.ndim != 2 or ord not in (1, -1, math.inf, -math.inf):
        raise problem(ValueError, f"there is no norm of order {ord!r} for a {x.type}")
    sums = abs(x).sum(0 if abs(ord) == 1 else 1)
    return sums.max() if ord > 0 else sums.min()


def tensorinv(a: Any, ind: int = 2) -> TensorVariable:
    a = as_tensor_variable(a)
    sizes = sizes_in(a.shape, a.ndim)
    return matrix_inverse(a.reshape([a.shape[:ind].prod(), -1])).reshape(sizes[ind:] + sizes[:ind])


def tensorsolve(a: Any, b: Any, axes: Any = None) -> TensorVariable:
    from headrace.theano.tensor.slinalg import solve  # which is built on this

    a, b, last = as_tensor_variable(a), as_tensor_variable(b), list(axes or ())
    a = a.dimshuffle([axis for axis in range(a.ndim) if axis not in last] + last)
    return solve(a.reshape([b.size, -1]), b.flatten()).reshape(sizes_in(a.shape, a.ndim)[b.ndim :])
