"""Sums, extremes and the like, over some axes or all."""

import builtins
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.reductions import Combiner
from headrace.sizes import product
from headrace.theano.gof.graph import Constant, Variable
from headrace.theano.lowering.traced import apply, made_by
from headrace.theano.problems import problem
from headrace.theano.tensor.elemwise import cast, sqr, sqrt
from headrace.theano.tensor.shapes import axis_of
from headrace.theano.tensor.type import dtype_name, inner_dtype, upcast
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable

Axes = tuple[int, ...]

_LONGEST_SHAPE = 8


def axes_of(x: TensorVariable, axis: Any) -> Axes:
    axis = axis.data if isinstance(axis, Constant) else axis
    is_several = isinstance(axis, Iterable) and not isinstance(axis, Variable) and np.ndim(axis) > 0  # type: ignore[arg-type]
    given = range(x.ndim) if axis is None else axis if is_several else [axis]
    return tuple(sorted({axis_of(x.ndim, each) for each in given}))


def _pattern(x: TensorVariable, axes: Axes, keep: bool) -> list[bool]:
    return [is_one or axis in axes for axis, is_one in enumerate(x.broadcastable) if keep or axis not in axes]


def _reduce(x: Value, *, name: str, combiner: Combiner, axes: Axes, keep: bool, dtype: str) -> Value:
    x = g.cast(x, inner_dtype(dtype))
    if name in ("max", "min"):
        _require_some(x, axes)
    if name == "prod" and x.dtype == g.INT64 and x.rank == len(axes) == 1 and x.shape[0] in range(_LONGEST_SHAPE):
        sizes = g.split(x, [1] * g.fixed(x.shape[0]), 0)  # so that the product of a shape is still known as a size
        return g.reshape(functools.reduce(Value.__mul__, sizes, g.constant([1], g.INT64)), [1] * keep)
    total = g.reduce(combiner, x, axes, keep)
    return total / g.as_value(product(x.shape[axis] for axis in axes), x.dtype) if name == "mean" else total


def _require_some(x: Value, axes: Axes) -> None:
    g.require(builtins.all(g.size_at_least(x.shape[axis], 1) for axis in axes), "there is nothing to choose from")


def _reduced(name: str, combiner: Combiner, x: TensorVariable, axis: Any, keep: bool, dtype: str) -> TensorVariable:
    axes, keep = axes_of(x, axis), bool(keep)
    return apply(
        _reduce, [x], dtype, _pattern(x, axes, keep), name=name, combiner=combiner, axes=axes, keep=keep, dtype=dtype
    )


def summed(variable: Variable) -> tuple[Any, Axes, bool] | None:
    """If it is a sum: of what, over which axes, and whether those were kept."""
    node: Any = made_by(variable, _reduce)
    return (node.inputs[0], node.op.params["axes"], node.op.params["keep"]) if node and str(node.op) == "sum" else None


def _accumulated(
    name: str, combiner: Combiner, x: Any, axis: Any, dtype: DTypeLike | None, keep: bool, acc_dtype: DTypeLike | None
) -> TensorVariable:
    x = as_tensor_variable(x)
    wide = x.dtype if x.type.is_float else "float64" if name == "mean" else "uint64" if x.dtype[0] == "u" else "int64"
    result = wide if dtype is None else dtype_name(dtype)
    inside = upcast(wide, result) if acc_dtype is None or name == "mean" else upcast(dtype_name(acc_dtype), x.dtype)
    if not x.type.is_float and result.startswith("float"):
        inside = "float64"
    return cast(_reduced(name, combiner, x, axis, keep, inside), result)


def sum(
    input: Any,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    acc_dtype: DTypeLike | None = None,
) -> TensorVariable:
    return _accumulated("sum", "add", input, axis, dtype, keepdims, acc_dtype)


def prod(
    input: Any,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    acc_dtype: DTypeLike | None = None,
    no_zeros_in_input: bool = False,
) -> TensorVariable:
    """`no_zeros_in_input` has no effect."""
    return _accumulated("prod", "multiply", input, axis, dtype, keepdims, acc_dtype)


def mean(
    input: Any,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    op: bool = False,
    keepdims: bool = False,
    acc_dtype: DTypeLike | None = None,
) -> TensorVariable:
    """`op` has no effect."""
    x = as_tensor_variable(input)
    result = (x.dtype if x.type.is_float else "float64") if dtype is None else upcast(dtype_name(dtype), "float32")
    wide = x if acc_dtype is None else cast(x, upcast(dtype_name(acc_dtype), x.dtype))
    return _accumulated("mean", "add", wide, axis, result, keepdims, None)


def var(
    input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False, corrected: bool = False, dtype: None = None
) -> TensorVariable:
    """`corrected` has no effect beyond rounding. `dtype` is for NumPy's `var`, which passes None."""
    if dtype is not None or isinstance(ddof, bool):
        raise problem(TypeError, "var takes no dtype, and its third argument is ddof")
    x = as_tensor_variable(input)
    result = mean(sqr(x - mean(x, axis, keepdims=True)), axis, keepdims=keepdims)
    count = cast(x.shape[list(axes_of(x, axis))].prod(), result.dtype) if ddof else None
    return result if count is None else result * count / (count - ddof)


def std(
    input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False, corrected: bool = False, dtype: None = None
) -> TensorVariable:
    return sqrt(var(input, axis, ddof, keepdims, corrected, dtype))


def max(x: Any, axis: Any = None, keepdims: bool = False) -> TensorVariable:
    x = as_tensor_variable(x)
    return _reduced("max", "maximum", x, axis, keepdims, x.dtype)


def min(x: Any, axis: Any = None, keepdims: bool = False) -> TensorVariable:
    x = as_tensor_variable(x)
    return _reduced("min", "minimum", x, axis, keepdims, x.dtype)


def any(x: Any, axis: Any = None, keepdims: bool = False) -> TensorVariable:
    return _reduced("any", "maximum", as_tensor_variable(x), axis, keepdims, "bool")


def all(x: Any, axis: Any = None, keepdims: bool = False) -> TensorVariable:
    return _reduced("all", "minimum", as_tensor_variable(x), axis, keepdims, "bool")


def _position(x: Value, *, name: str, axes: Axes, keep: bool) -> Value:
    """The first extreme, or the first NaN, with several axes counted as one."""
    _require_some(x, axes)
    others = [axis for axis in range(x.rank) if axis not in axes]
    rows = g.transpose(x, [*others, *axes])
    rows = g.reshape(rows, (*rows.shape[: len(others)], product(rows.shape[len(others) :])))
    best = g.reduce("maximum" if name == "argmax" else "minimum", rows, [-1], keep=True)
    found = g.first_true(g.equal(rows, best) | ~g.equal(rows, rows), rows.rank - 1)
    return g.reshape(found, [1 if axis in axes else size for axis, size in enumerate(x.shape)]) if keep else found


def _extreme_position(name: str, x: Any, axis: Any, keep: bool) -> TensorVariable:
    axes = axes_of(x := as_tensor_variable(x), axis)
    return apply(_position, [x], "int64", _pattern(x, axes, keep), name=name, axes=axes, keep=bool(keep))


def argmax(x: Any, axis: Any = None, keepdims: bool = False) -> TensorVariable:
    return _extreme_position("argmax", x, axis, keepdims)


def argmin(x: Any, axis: Any = None, keepdims: bool = False) -> TensorVariable:
    return _extreme_position("argmin", x, axis, keepdims)


def max_and_argmax(a: Any, axis: Any = None, keepdims: bool = False) -> list[TensorVariable]:
    return [max(a, axis, keepdims), argmax(a, axis, keepdims)]
