"""Tensors made from sizes."""

from typing import Any

from numpy.typing import DTypeLike

from headrace import graph as g
from headrace.graph import Value
from headrace.theano.lowering.traced import apply
from headrace.theano.problems import problem
from headrace.theano.tensor.elemwise import cast, eq, ge, second
from headrace.theano.tensor.shapes import pattern_of, size_from, sizes_in, unbroadcast
from headrace.theano.tensor.type import dtype_name, inner_dtype, upcast
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable, constant


def _alloc(value: Value, *sizes: Value) -> Value:
    return g.broadcast(value, list(map(size_from, sizes)))


def alloc(value: Any, *shape: Any) -> TensorVariable:
    value, sizes = as_tensor_variable(value), sizes_in(shape)
    if value.ndim > len(sizes):
        raise problem(TypeError, f"{value} has {value.ndim} axes, but alloc was given {len(sizes)} sizes")
    return apply(_alloc, [value, *sizes], value.dtype, pattern_of(sizes))


def zeros(shape: Any, dtype: DTypeLike | None = None) -> TensorVariable:
    return alloc(constant(0, dtype=dtype_name(dtype)), *sizes_in(shape))


def ones(shape: Any, dtype: DTypeLike | None = None) -> TensorVariable:
    return alloc(constant(1, dtype=dtype_name(dtype)), *sizes_in(shape))


def zeros_like(model: Any, dtype: DTypeLike | None = None, opt: bool = False) -> TensorVariable:
    """`opt` has no effect, here or in `ones_like`."""
    return second(model, constant(0, dtype=as_tensor_variable(model).dtype if dtype is None else dtype))


def ones_like(model: Any, dtype: DTypeLike | None = None, opt: bool = False) -> TensorVariable:
    return second(model, constant(1, dtype=as_tensor_variable(model).dtype if dtype is None else dtype))


def _arange(*bounds: Value, dtype: str) -> Value:
    is_whole = all(each.dtype.kind != "f" for each in bounds)
    start, stop, step = (g.cast(each, g.INT64 if is_whole else g.FLOAT64) for each in bounds)
    step = g.check(step, ~g.equal(step, 0), "the step is zero")
    below = g.floor_divide(start - stop, step) if is_whole else g.cast(g.floor((start - stop) / step), g.INT64)
    count = size_from(g.where(below > 0, 0, -below))
    return g.cast(start + g.cast(g.iota([count], 0), step.dtype) * step, inner_dtype(dtype))


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: DTypeLike | None = None) -> TensorVariable:
    bounds = list(map(as_tensor_variable, (0, start, step) if stop is None else (start, stop, step)))
    if any(each.ndim for each in bounds):
        raise problem(TypeError, f"arange takes scalars, got {[each.type for each in bounds]}")
    joint = upcast(*(each.dtype for each in bounds))
    dtype = dtype_name(dtype) if dtype is not None else joint if joint.startswith("float") else "int64"
    return apply(_arange, bounds, dtype, [False], dtype=dtype)


def _below_diagonal(rows: Any, columns: Any, k: Any) -> TensorVariable:
    rows, columns = sizes_in([rows, rows if columns is None else columns])
    return unbroadcast(arange(rows)[:, None] + k - arange(columns)[None, :], 0, 1)


def eye(n: Any, m: Any = None, k: Any = 0, dtype: DTypeLike | None = None) -> TensorVariable:
    return cast(eq(_below_diagonal(n, m, k), 0), dtype_name(dtype))


def tri(N: Any, M: Any = None, k: Any = 0, dtype: DTypeLike | None = None) -> TensorVariable:
    return cast(ge(_below_diagonal(N, M, k), 0), dtype_name(dtype))


def identity_like(x: TensorVariable) -> TensorVariable:
    return eye(x.shape[0], x.shape[1], dtype=x.dtype)
