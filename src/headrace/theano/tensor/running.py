"""Running sums and products."""

from collections.abc import Sequence
from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.sizes import product
from headrace.theano.lowering.traced import apply
from headrace.theano.tensor.shapes import unbroadcast
from headrace.theano.tensor.sort import with_axis
from headrace.theano.tensor.var import TensorVariable


def _recur(row: int, factors: Array, terms: Array, totals: Array) -> None:
    for i in range(terms.shape[1]):
        totals[row, i] = terms[row, i]
        if i > 0:
            totals[row, i] += factors[row, i] * totals[row, i - 1]


def _recurrence(factors: Value, terms: Value) -> Value:
    """total[i] = factors[i] * total[i - 1] + terms[i], along rows. Its gradient is another, so nothing divides."""
    outputs = [(terms.shape, terms.dtype)]
    [totals] = g.routine(_recur, [factors, terms], outputs, items=terms.shape[0], work=16 * terms.size)
    return g.with_gradient(totals, [factors, terms], _recurrence_gradient)


def _delayed(rows: Value) -> Value:
    return g.slice_axis(g.pad(rows, [(0, 0), (1, 0)]), 1, 0, rows.shape[1])


def _recurrence_gradient(cotangent: Value, factors: Value, terms: Value) -> Sequence[Value]:
    carried = g.flip(_recurrence(_delayed(g.flip(factors, [1])), g.flip(cotangent, [1])), [1])
    return carried * _delayed(_recurrence(factors, terms)), carried


def _running(x: Value, *, axis: int, name: str) -> Value:
    moved = g.move_axis(x if x.dtype.kind == "f" else g.cast(x, g.INT64), axis, x.rank - 1)
    rows = g.reshape(moved, (product(moved.shape[:-1]), moved.shape[-1]))
    if name == "cumsum":
        rows = g.cumulative_sum(rows)
    else:
        rows = _recurrence(rows, g.where(g.iota(rows.shape, 1) > 0, 0, rows))
    return g.move_axis(g.reshape(rows, moved.shape), x.rank - 1, axis)


def _accumulated(name: str, given: Any, along: int | None) -> TensorVariable:
    x, axis = with_axis(given, along)
    result = apply(_running, [x], x.dtype, x.broadcastable, axis=axis, name=name)
    return unbroadcast(result, 0) if along is None else result


def cumsum(x: Any, axis: int | None = None) -> TensorVariable:
    return _accumulated("cumsum", x, axis)


def cumprod(x: Any, axis: int | None = None) -> TensorVariable:
    return _accumulated("cumprod", x, axis)
