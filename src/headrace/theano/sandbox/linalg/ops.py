"""Where linear algebra was before Theano 0.7."""

from headrace.theano.tensor.nlinalg import (
    MatrixInverse,
    alloc_diag,
    det,
    diag,
    eig,
    eigh,
    extract_diag,
    matrix_dot,
    matrix_inverse,
    pinv,
    trace,
)
from headrace.theano.tensor.slinalg import Cholesky, Solve, cholesky, eigvalsh, kron, solve

__all__ = [
    "Cholesky", "MatrixInverse", "Solve", "alloc_diag", "cholesky", "det", "diag", "eig", "eigh", "eigvalsh",
    "extract_diag", "kron", "matrix_dot", "matrix_inverse", "pinv", "solve", "trace",
]  # fmt: skip
