"""Functions of one floating-point number, applied to each element."""

from collections.abc import Callable

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.samples import Sample, exactly, floats, ints
from headrace.ops.selected_rows import on_values
from headrace.ops.values import SelectedRows

FROM_INPUT = "Out@GRAD X -> X@GRAD"
FROM_OUTPUT = "Out Out@GRAD -> X@GRAD"
_ZERO = "Out@GRAD -> X@GRAD"

_ANY = [Sample(floats(5, 7, low=-4, high=4)), Sample(floats(3, dtype="float64"))]
_POSITIVE = [Sample(floats(5, 7, low=0.1, high=9)), Sample(floats(3, low=0.1, dtype="float64"))]
_HALVES = Sample(exactly([-2.5, -1, -0.5, 0, 0.49999997, 0.5, 1.5, 2.5, 2**23 + 1]))


def _unary(op_type: str, function: Callable[[Value], Value], gradient: str, samples: list[Sample]) -> None:
    operator("X -> Out", type=op_type, gradient=gradient, samples=samples)(lambda x: function(x))


def _sparse_unary(op_type: str, function: Callable[[Value], Value], gradient: str, samples: list[Sample]) -> None:
    @operator("X -> Out", type=op_type, gradient=gradient, samples=samples)
    def definition(x: Value | SelectedRows) -> Value | SelectedRows:
        return on_values(function, x)


_sparse_unary("abs", g.absolute, FROM_INPUT, [*_ANY, _HALVES, Sample(ints(5, low=-9))])
_unary("ceil", lambda x: -g.floor(-x), _ZERO, [*_ANY, _HALVES])
_unary("cos", g.cos, FROM_INPUT, _ANY)
_unary("erf", g.erf, FROM_INPUT, _ANY)
_unary("exp", g.exp, FROM_OUTPUT, _ANY)
_unary("floor", g.floor, _ZERO, [*_ANY, _HALVES])
_unary("log", g.log, FROM_INPUT, _POSITIVE)
_unary("sin", g.sin, FROM_INPUT, _ANY)
_sparse_unary("sqrt", g.sqrt, FROM_OUTPUT, _POSITIVE)
_sparse_unary("square", lambda x: x * x, FROM_INPUT, [*_ANY, Sample(ints(5, low=-9))])
_unary("tanh", g.tanh, FROM_OUTPUT, _ANY)


@operator("X -> Out", type="round", gradient=_ZERO, samples=[*_ANY, _HALVES])
def round_half_away(x: Value) -> Value:
    # With exactly a half, the sum itself would round the float below 0.5 up to 1.
    nearest = g.floor(g.absolute(x) + float(np.nextafter(x.dtype.type(0.5), x.dtype.type(0))))
    return g.where(x < 0, -nearest, nearest)


@operator("X -> Out", gradient=FROM_OUTPUT, samples=_POSITIVE, rejects=[(Sample(ints(2)), "needs floating-point")])
def reciprocal(x: Value) -> Value:
    return 1 / x


@reciprocal.gradient
def _reciprocal_gradient(out: Value, cotangent: Value) -> Value:
    return -cotangent * out * out


@operator("X -> Out", gradient=FROM_OUTPUT, samples=_POSITIVE)
def rsqrt(x: Value) -> Value:
    return 1 / g.sqrt(x)


@rsqrt.gradient
def _rsqrt_gradient(out: Value, cotangent: Value) -> Value:
    return -0.5 * cotangent * out * out * out
