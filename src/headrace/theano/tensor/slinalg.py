"""Linear algebra, after `scipy.linalg`."""

from typing import Any

from headrace.theano.lowering.traced import apply
from headrace.theano.problems import problem
from headrace.theano.tensor import matrices
from headrace.theano.tensor.diagonals import tril
from headrace.theano.tensor.elemwise import cast
from headrace.theano.tensor.nlinalg import eigh, float_matrix
from headrace.theano.tensor.shapes import shape_padleft, shape_padright
from headrace.theano.tensor.type import upcast
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable

MATRIX_STRUCTURES = (
    "general", "symmetric", "lower_triangular", "upper_triangular", "hermitian", "banded", "diagonal", "toeplitz",
)  # fmt: skip


class Cholesky:
    def __init__(self, lower: bool = True, on_error: str = "raise") -> None:
        if on_error not in ("raise", "nan"):
            raise problem(ValueError, f"on_error must be raise or nan, got {on_error!r}")
        self.lower, self.on_error = lower, on_error

    def __call__(self, x: Any) -> TensorVariable:
        x = float_matrix(x, "cholesky")
        may_fail = self.on_error == "raise"
        factor = apply(matrices.cholesky, [x if self.lower else x.T], x.dtype, x.broadcastable, may_fail=may_fail)
        return factor if self.lower else factor.T


class Solve:
    """Only the two triangular structures differ from the general one. The other options have no effect."""

    def __init__(
        self, A_structure: str = "general", lower: bool = False, overwrite_A: bool = False, overwrite_b: bool = False
    ) -> None:
        if A_structure not in MATRIX_STRUCTURES:
            raise problem(ValueError, f"A_structure must be one of {MATRIX_STRUCTURES}, got {A_structure!r}")
        self.A_structure = A_structure

    def __call__(self, A: Any, b: Any) -> TensorVariable:
        if (b := as_tensor_variable(b)).ndim == 1:
            return self(A, shape_padright(b)).dimshuffle(0)
        A, b = float_matrix(A, "solve"), float_matrix(b, "solve")
        dtype, lower = upcast(A.dtype, b.dtype), {"lower_triangular": True, "upper_triangular": False}
        inputs = [cast(A, dtype), cast(b, dtype)]
        return apply(matrices.solve, inputs, dtype, b.broadcastable, lower=lower.get(self.A_structure))


cholesky, solve, solve_symmetric = Cholesky(), Solve(), Solve("symmetric")
solve_lower_triangular, solve_upper_triangular = Solve("lower_triangular"), Solve("upper_triangular")


def eigvalsh(a: Any, b: Any, lower: bool = True) -> TensorVariable:
    """Of the generalized problem, unless `b` is None."""
    a = float_matrix(a, "eigvalsh")
    a = a if lower else a.T
    if b is not None:
        factor = cholesky(b if lower else as_tensor_variable(b).T)
        a = solve_lower_triangular(factor, solve_lower_triangular(factor, tril(a) + tril(a, -1).T).T)
    return eigh(a)[0]


def expm(A: Any) -> TensorVariable:
    A = float_matrix(A, "expm")
    return apply(matrices.expm, [A], A.dtype, [False, False])


def kron(a: Any, b: Any) -> TensorVariable:
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    axes = range(max(a.ndim, b.ndim))
    a, b = (shape_padleft(x, len(axes) - x.ndim) for x in (a, b))
    outer = a.dimshuffle([each for axis in axes for each in (axis, "x")])
    inner = b.dimshuffle([each for axis in axes for each in ("x", axis)])
    return (outer * inner).reshape([a.shape[axis] * b.shape[axis] for axis in axes])
