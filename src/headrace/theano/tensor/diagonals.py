"""Diagonals and triangles of matrices."""

from typing import Any

from headrace.theano.problems import problem
from headrace.theano.tensor.creation import arange, tri, zeros, zeros_like
from headrace.theano.tensor.elemwise import cast, maximum, minimum, switch
from headrace.theano.tensor.shapes import axis_of, unbroadcast
from headrace.theano.tensor.subtensor import set_subtensor
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable


def matrix_from(given: Any, name: str) -> TensorVariable:
    if (x := as_tensor_variable(given)).ndim != 2:
        raise problem(TypeError, f"{name} takes a matrix, but {x} has {x.ndim} axes")
    return x


def _diagonal_of_last_axes(x: TensorVariable, offset: Any) -> TensorVariable:
    offset = cast(offset, "int64")
    row, column = maximum(-offset, 0), maximum(offset, 0)
    steps = arange(minimum(x.shape[-2] - row, x.shape[-1] - column))
    return x[..., steps + row, steps + column]


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> TensorVariable:
    a = as_tensor_variable(a)
    last = [axis_of(a.ndim, axis1), axis_of(a.ndim, axis2)]
    return _diagonal_of_last_axes(a.dimshuffle([axis for axis in range(a.ndim) if axis not in last] + last), offset)


def diag(v: Any, k: int = 0) -> TensorVariable:
    v = as_tensor_variable(v)
    if v.ndim != 1:
        return diagonal(v, k)
    blank = unbroadcast(zeros([v.shape[0] + abs(k)] * 2, v.dtype), 0, 1)
    return set_subtensor(_diagonal_of_last_axes(blank, k), v)


def trace(X: Any) -> TensorVariable:
    return diagonal(matrix_from(X, "trace")).sum()


def tril(m: Any, k: Any = 0) -> TensorVariable:
    m = as_tensor_variable(m)
    return switch(tri(m.shape[-2], m.shape[-1], k, "bool"), m, zeros_like(m))


def triu(m: Any, k: Any = 0) -> TensorVariable:
    m = as_tensor_variable(m)
    return switch(tri(m.shape[-2], m.shape[-1], k - 1, "bool"), zeros_like(m), m)


def fill_diagonal(a: Any, val: Any) -> TensorVariable:
    a = as_tensor_variable(a)
    if a.ndim < 2:
        raise problem(TypeError, f"{a} has no diagonal, since it has {a.ndim} axes")
    return set_subtensor(a[(arange(a.shape.min()),) * a.ndim], val)


def fill_diagonal_offset(a: Any, val: Any, offset: Any) -> TensorVariable:
    return set_subtensor(_diagonal_of_last_axes(matrix_from(a, "fill_diagonal_offset"), offset), val)
