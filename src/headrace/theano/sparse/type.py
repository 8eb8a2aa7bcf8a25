"""The type of a sparse matrix, and how SciPy's are taken apart."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from headrace.graph.core import Array
from headrace.theano.gof.bundles import BundleType
from headrace.theano.problems import problem
from headrace.theano.tensor.type import TensorType, dtype_name


def is_sparse_value(value: Any) -> bool:
    return type(value).__module__.startswith("scipy.sparse")


class SparseType(BundleType):
    """The parts are the entries' values, rows and columns, and a frame: an empty tensor whose first sizes are the
    matrix's, so that the compiler knows them. No place has two entries. `format` is only how results are given.
    """

    ndim, broadcastable = 2, (False, False)

    def __init__(self, format: str, dtype: DTypeLike | None) -> None:
        if format not in ("csr", "csc"):
            raise problem(NotImplementedError, f"the sparse format {format!r} is not supported", "use csr or csc")
        self.format, self.dtype = format, dtype_name(dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SparseType) and (self.format, self.dtype) == (other.format, other.dtype)

    def __hash__(self) -> int:
        return hash((self.format, self.dtype))

    def __repr__(self) -> str:
        return f"Sparse[{self.dtype}, {self.format}]"

    def make_variable(self, name: str | None = None) -> Any:
        from headrace.theano.sparse.basic import SparseVariable  # which has one of these

        vectors = (TensorType(dtype, [False])() for dtype in (self.dtype, "int32", "int32"))
        parts = [*vectors, TensorType("int8", [False] * 3)()]
        for part, role in zip(parts, ("values", "rows", "columns", "frame")):
            part.name, part.tag.is_part = f"{name or 'sparse'}.{role}", True
        return SparseVariable(self, parts, name)

    def split(self, value: Any, allow_downcast: bool | None, what: str) -> Sequence[Array]:
        if not is_sparse_value(value) and np.ndim(value) != 2:
            raise problem(TypeError, f"{what} must be a matrix, got {type(value).__name__}")
        matrix = import_module("scipy.sparse").csr_matrix(value)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        values = TensorType(self.dtype, [False]).filter(matrix.data, False, allow_downcast, what)
        rows = np.repeat(np.arange(matrix.shape[0], dtype="int32"), np.diff(matrix.indptr))
        return values, rows, matrix.indices.astype("int32", copy=False), np.empty((*matrix.shape, 0), "int8")

    def join(self, arrays: Sequence[Array]) -> Any:
        values, rows, columns, frame = arrays
        return getattr(import_module("scipy.sparse"), f"{self.format}_matrix")(
            (values, (rows, columns)), frame.shape[:2]
        )

    def filter_variable(self, other: Any, what: str = "the variable") -> Any:
        from headrace.theano.sparse.basic import as_sparse_variable

        if (other := as_sparse_variable(other)).type != self:
            raise problem(TypeError, f"{what} must be a {self}, but {other} is a {other.type}")
        return other
