"""Sorting. It is stable whatever `kind` is asked for, and NaN is largest."""

from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.theano.lowering.traced import apply, apply_many
from headrace.theano.problems import problem
from headrace.theano.tensor.shapes import axis_of, flatten, integer_scalar, size_from, unbroadcast
from headrace.theano.tensor.type import TensorType
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable


def with_axis(given: Any, axis: Any) -> tuple[TensorVariable, int]:
    """An axis of None means the flattened tensor."""
    x = flatten(given) if axis is None else as_tensor_variable(given)
    return x, 0 if axis is None else axis_of(x.ndim, axis)


def _keys(x: Value, axis: int) -> Value:
    return g.move_axis(g.cast(x, g.INT32) if x.dtype == g.BOOL else x, axis, x.rank - 1)


def _sort(x: Value, *, axis: int, name: str) -> Value:
    order = g.move_axis(g.arg_sort(_keys(x, axis)), x.rank - 1, axis)
    return order if name == "argsort" else g.gather(x, order, axis)


def _sorted(name: str, a: Any, axis: Any, order: None) -> TensorVariable:
    if order is not None:
        raise problem(ValueError, f"{name} takes no `order`, since a tensor has no fields")
    a, axis = with_axis(a, axis)
    return apply(_sort, [a], "int64" if name == "argsort" else a.dtype, a.broadcastable, axis=axis, name=name)


def sort(a: Any, axis: Any = -1, kind: str = "quicksort", order: None = None) -> TensorVariable:
    return _sorted("sort", a, axis, order)


def argsort(a: Any, axis: Any = -1, kind: str = "quicksort", order: None = None) -> TensorVariable:
    return _sorted("argsort", a, axis, order)


def _topk(x: Value, kth: Value, *, axis: int) -> list[Value]:
    keys, kth = _keys(x, axis), g.cast(kth, g.INT64)
    keys = g.where(kth < 0, -keys if keys.dtype.kind == "f" else ~keys, keys)
    order = g.move_axis(g.arg_top(keys, size_from(g.where(kth < 0, -kth, kth))), x.rank - 1, axis)
    return [g.gather(x, order, axis), order]


def topk_and_argtopk(
    x: Any, kth: Any, axis: Any = -1, sorted: bool = True, idx_dtype: str = "int64"
) -> list[TensorVariable]:
    """The largest, or for a negative `kth` the smallest. The most extreme is first, whatever `sorted` says."""
    x, axis = with_axis(x, axis)
    types = [TensorType(dtype, unbroadcast(x, axis).broadcastable) for dtype in (x.dtype, idx_dtype)]
    return apply_many(_topk, [x, integer_scalar(kth, "kth")], types, axis=axis)


def topk(x: Any, kth: Any, axis: Any = -1, sorted: bool = True, idx_dtype: str = "int64") -> TensorVariable:
    return topk_and_argtopk(x, kth, axis, sorted, idx_dtype)[0]


def argtopk(x: Any, kth: Any, axis: Any = -1, sorted: bool = True, idx_dtype: str = "int64") -> TensorVariable:
    return topk_and_argtopk(x, kth, axis, sorted, idx_dtype)[1]
