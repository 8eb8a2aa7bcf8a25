"""Sorting, and finding the distinct elements of a vector."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.constants import index_type
from headrace.ops.define import operator
from headrace.ops.samples import Sample, exactly, floats, ints
from headrace.ops.spans import previous_rows
from headrace.program.desc import VarType

_TIED = exactly([[2, np.nan, 1, 2, -np.inf, np.nan, 1]])


@operator(
    "X -> Out Indices",
    gradient="Indices Out@GRAD X -> X@GRAD",
    lod_from="X -> Out Indices",
    samples=[
        Sample(floats(5, 37)),
        Sample(floats(4, 3, 2), axis=0, descending=True),
        Sample(ints(2, 9, 2, high=4), axis=-2),
        Sample(ints(11, high=4, dtype="int32"), descending=True),
        Sample(_TIED).against(lambda x: (np.sort(x), [[4, 2, 6, 0, 3, 1, 5]])),
        Sample(_TIED, descending=True).against(lambda x: (np.sort(x)[:, ::-1], [[1, 5, 0, 3, 2, 6, 4]])),
        Sample(ints(2, 0)).against(lambda x: (x, x)),
    ],
    rejects=[(Sample(floats(2, 3), axis=2), "has no axis 2")],
)
def argsort(x: Value, *, axis: int = -1, descending: bool = False) -> tuple[Value, Value]:
    order = g.move_axis(g.arg_sort(g.move_axis(x, axis, -1), descending), -1, axis)
    return g.gather(x, order, axis), order


@argsort.gradient
def _argsort_gradient(order: Value, cotangent: Value, x: Value, *, axis: int = -1) -> Value:
    return g.scatter(cotangent, order, axis, x.shape[axis])


def _first_equal(x: Value) -> Value:
    """For each element, the position of the first that equals it."""
    order, places = g.arg_sort(x), g.iota(x.shape, 0)
    ranked = g.take_rows(x, order)
    runs = g.cumulative_sum(g.cast((places > 0) & ~g.equal(ranked, previous_rows(ranked)), g.INT64))
    firsts = g.scatter_rows(order, runs, x.size, "minimum")
    return g.scatter_rows(g.take_rows(firsts, runs), order, x.size)


def _distinct(x: Value) -> tuple[Value, Value]:
    """The distinct elements in order of appearance, and where each element of `x` is among them."""
    g.require(x.rank == 1, f"needs a vector, got {x}", "reshape it to [-1]")
    firsts = _first_equal(x)
    is_first = g.cast(g.equal(firsts, g.iota(x.shape, 0)), g.INT64)
    index = g.take_rows(g.cumulative_sum(is_first) - 1, firsts)
    return g.take_rows(x, g.scatter_rows(firsts, index, g.measure(g.reduce_sum(is_first)), "minimum")), index


_SAMPLES = [
    Sample(ints(30, low=-4), dtype=VarType.INT32),
    Sample(exactly([0.5, -1, 0.5, 0, 3, -0.0, -1]), dtype=VarType.INT64),
    Sample(ints(1, dtype="int32"), dtype=VarType.INT64),
]
_REJECTS = [
    (Sample(ints(3, 1), dtype=VarType.INT32), "needs a vector"),
    (Sample(ints(3), dtype=VarType.FP32), "dtype must be int32 or int64"),
]


@operator("X -> Out Index", lod_from="", samples=_SAMPLES, rejects=_REJECTS)
def unique(x: Value, *, dtype: int) -> tuple[Value, Value]:
    out, index = _distinct(x)
    return out, g.cast(index, index_type(dtype))


@operator("X -> Out Index Count", lod_from="", samples=_SAMPLES, rejects=_REJECTS)
def unique_with_counts(x: Value, *, dtype: int) -> tuple[Value, Value, Value]:
    out, index = _distinct(x)
    ones = g.full(x.shape, 1, index_type(dtype))
    return out, g.cast(index, ones.dtype), g.scatter_rows(ones, index, out.size)
