"""Sparse variables, and functions of them."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from headrace.theano.compile.sharedvalue import SharedVariable
from headrace.theano.compile.sharedvalue import shared as shared_tensor
from headrace.theano.gof.bundles import Bundle
from headrace.theano.problems import problem
from headrace.theano.sparse.type import SparseType, is_sparse_value
from headrace.theano.tensor import basic as T
from headrace.theano.tensor.opt import Assert
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable

__all__ = """SparseType SparseVariable SparseTensorSharedVariable add as_sparse as_sparse_or_tensor_variable
as_sparse_variable cast col_scale csc_dmatrix csc_fmatrix csc_from_dense csc_matrix csr_dmatrix csr_fmatrix
csr_from_dense csr_matrix dense_from_sparse dot matrix mul neg row_scale shared sp_ones_like sp_sum sqr structured_dot
sub transpose""".split()  # noqa: SIM905


class SparseVariable(Bundle):
    type: SparseType
    ndim, broadcastable = SparseType.ndim, SparseType.broadcastable
    __array_ufunc__ = None  # so that an array on the left defers to us

    @property
    def dtype(self) -> str:
        return self.type.dtype

    @property
    def format(self) -> str:
        return self.type.format

    @property
    def shape(self) -> TensorVariable:
        return self.parts[-1].shape[:2]

    @property
    def T(self) -> SparseVariable:
        return transpose(self)

    def toarray(self) -> TensorVariable:
        return dense_from_sparse(self)

    def astype(self, dtype: DTypeLike) -> SparseVariable:
        return cast(self, dtype)

    def sum(self, axis: int | None = None, sparse_grad: bool = False) -> TensorVariable:
        return sp_sum(self, axis)

    def dot(self, other: Any) -> Any:
        return structured_dot(self, other)

    def __neg__(self) -> SparseVariable:
        return neg(self)

    def __add__(self, other: Any) -> Any:
        return add(self, other)

    def __sub__(self, other: Any) -> Any:
        return sub(self, other)

    def __rsub__(self, other: Any) -> Any:
        return sub(other, self)

    def __mul__(self, other: Any) -> SparseVariable:
        return mul(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __getitem__(self, index: Any) -> SparseVariable:
        rows, columns = index if isinstance(index, tuple) and len(index) == 2 else (index, slice(None))
        if not all(isinstance(each, slice) and each.step is None for each in (rows, columns)):
            raise problem(NotImplementedError, "a sparse matrix takes only slices with no step", "index x.toarray()")
        return _some_rows(_some_rows(self, rows).T, columns).T


class SparseTensorSharedVariable(SparseVariable):
    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Any:
        """Always a copy."""
        return self.type.join([each.get_value() for each in self.parts])

    def set_value(self, new_value: Any, borrow: bool = False) -> None:
        part: SharedVariable
        for part, array in zip(self.parts, self.type.split(new_value, None, f"the value of {self}")):
            part.set_value(array)

    def __setstate__(self, state: dict[str, Any]) -> None:
        is_theanos = "container" in state
        vars(self).update(vars(shared(state["container"].storage[0], state["name"])) if is_theanos else state)


def matrix(format: str, name: str | None = None, dtype: DTypeLike | None = None) -> SparseVariable:
    return SparseType(format, dtype)(name)


def csr_matrix(name: str | None = None, dtype: DTypeLike | None = None) -> SparseVariable:
    return matrix("csr", name, dtype)


def csc_matrix(name: str | None = None, dtype: DTypeLike | None = None) -> SparseVariable:
    return matrix("csc", name, dtype)


csr_fmatrix, csr_dmatrix = SparseType("csr", "float32"), SparseType("csr", "float64")
csc_fmatrix, csc_dmatrix = SparseType("csc", "float32"), SparseType("csc", "float64")


def shared(value: Any, name: str | None = None, **options: Any) -> SparseTensorSharedVariable:
    """The options have no effect."""
    kind = _type_of(value)
    return SparseTensorSharedVariable(kind, [*map(shared_tensor, kind.split(value, None, "the value"))], name)


def _type_of(value: Any) -> SparseType:
    if not is_sparse_value(value):
        raise problem(TypeError, f"expected a sparse matrix, got {value!r}", "csr_from_dense makes one of a tensor")
    return SparseType(value.format, value.dtype)


def as_sparse_variable(x: Any, name: str | None = None) -> SparseVariable:
    if isinstance(x, SparseVariable):
        return x
    kind = _type_of(x)
    parts = [T.patternbroadcast(each, [False] * each.ndim) for each in kind.split(x, None, "the constant")]
    return SparseVariable(kind, parts, name)


as_sparse = as_sparse_variable


def _is_sparse(x: Any) -> bool:
    return isinstance(x, SparseVariable) or is_sparse_value(x)


def as_sparse_or_tensor_variable(x: Any, name: str | None = None) -> Any:
    return as_sparse_variable(x, name) if _is_sparse(x) else as_tensor_variable(x, name)


def _dense(x: Any) -> TensorVariable:
    return dense_from_sparse(x) if _is_sparse(x) else as_tensor_variable(x)


def _with_values(x: SparseVariable, values: TensorVariable) -> SparseVariable:
    return SparseVariable(SparseType(x.format, values.dtype), [values, *x.parts[1:]])


def _some_rows(x: SparseVariable, wanted: slice) -> SparseVariable:
    if wanted.start is None and wanted.stop is None:
        return x
    values, rows, columns, frame = x.parts
    first, frame = 0 if wanted.start is None else frame[: wanted.start].shape[0], frame[wanted]
    [kept] = ((rows >= first) & (rows < first + frame.shape[0])).nonzero()
    return SparseVariable(x.type, [values[kept], T.cast(rows[kept] - first, "int32"), columns[kept], frame])


def transpose(x: Any) -> SparseVariable:
    values, rows, columns, frame = (x := as_sparse_variable(x)).parts
    kind = SparseType("csc" if x.format == "csr" else "csr", x.dtype)
    return SparseVariable(kind, [values, columns, rows, frame.dimshuffle(1, 0, 2)])


def dense_from_sparse(x: Any) -> TensorVariable:
    values, rows, columns, frame = as_sparse_variable(x).parts
    return T.inc_subtensor(T.zeros((frame.shape[0], frame.shape[1]), values.dtype)[rows, columns], values)


def _from_dense(format: str, x: Any) -> SparseVariable:
    if (x := as_tensor_variable(x)).ndim != 2:
        raise problem(TypeError, f"only a matrix can be made sparse, and {x} has {x.ndim} axes")
    rows, columns = x.nonzero()
    frame = T.zeros((x.shape[0], x.shape[1], 0), "int8")
    parts = x[rows, columns], T.cast(rows, "int32"), T.cast(columns, "int32"), T.unbroadcast(frame, 0, 1)
    return SparseVariable(SparseType(format, x.dtype), parts)


def csr_from_dense(x: Any) -> SparseVariable:
    return _from_dense("csr", x)


def csc_from_dense(x: Any) -> SparseVariable:
    return _from_dense("csc", x)


def _agreeing(y: TensorVariable, *sizes: Any) -> TensorVariable:
    """`y`, whose first sizes must be those. Indexing by the entries would miss that it is too large."""
    check = Assert("the sizes of a sparse matrix and a dense tensor do not agree")
    return check(y, *(T.eq(y.shape[axis], size) for axis, size in enumerate(sizes)))


def dot(x: Any, y: Any) -> TensorVariable:
    """At least one is sparse. If both are, the second is made dense."""
    if not _is_sparse(x):
        return dot(transpose(y), as_tensor_variable(x).T).T
    (values, rows, columns, frame), y = as_sparse_variable(x).parts, _dense(y)
    if y.ndim not in (1, 2):
        raise problem(TypeError, f"a sparse matrix multiplies a vector or a matrix, and {y} has {y.ndim} axes")
    terms = T.shape_padright(values, y.ndim - 1) * _agreeing(y, frame.shape[1])[columns]
    shape = (frame.shape[0], y.shape[1]) if y.ndim == 2 else (frame.shape[0],)
    return T.inc_subtensor(T.zeros(shape, terms.dtype)[rows], terms)


def structured_dot(x: Any, y: Any) -> Any:
    return _like(x, y, dot(x, y))


def _like(x: Any, y: Any, result: TensorVariable) -> Any:
    """Sparse if both are."""
    return _from_dense(x.format, result) if _is_sparse(x) and _is_sparse(y) else result


def add(x: Any, y: Any) -> Any:
    return _like(x, y, _dense(x) + _dense(y))


def sub(x: Any, y: Any) -> Any:
    return _like(x, y, _dense(x) - _dense(y))


def mul(x: Any, y: Any) -> SparseVariable:
    x, y = (as_sparse_variable(x), _dense(y)) if _is_sparse(x) else (as_sparse_variable(y), _dense(x))
    values, rows, columns, frame = x.parts
    if y.ndim not in (0, 2):
        raise problem(TypeError, "a sparse matrix is scaled by a scalar or a matrix", "use row_scale or col_scale")
    return _with_values(x, values * (_agreeing(y, frame.shape[0], frame.shape[1])[rows, columns] if y.ndim else y))


def row_scale(x: Any, s: Any) -> SparseVariable:
    values, rows, _, frame = (x := as_sparse_variable(x)).parts
    return _with_values(x, values * _agreeing(as_tensor_variable(s), frame.shape[0])[rows])


def col_scale(x: Any, s: Any) -> SparseVariable:
    return row_scale(transpose(x), s).T


def neg(x: Any) -> SparseVariable:
    return _with_values(x := as_sparse_variable(x), -x.parts[0])


def sqr(x: Any) -> SparseVariable:
    return _with_values(x := as_sparse_variable(x), T.sqr(x.parts[0]))


def sp_ones_like(x: Any) -> SparseVariable:
    return _with_values(x := as_sparse_variable(x), T.ones_like(x.parts[0]))


def cast(variable: Any, dtype: DTypeLike) -> SparseVariable:
    return _with_values(x := as_sparse_variable(variable), T.cast(x.parts[0], dtype))


def sp_sum(x: Any, axis: int | None = None, sparse_grad: bool = False) -> TensorVariable:
    """`sparse_grad` has no effect."""
    if axis not in (None, 0, 1):
        raise problem(ValueError, f"the axis must be 0, 1 or None, got {axis!r}")
    values, rows, _, frame = (transpose(x) if axis == 0 else as_sparse_variable(x)).parts
    if axis is None:
        return values.sum(dtype=values.dtype)
    return T.inc_subtensor(T.zeros((frame.shape[0],), values.dtype)[rows], values)
