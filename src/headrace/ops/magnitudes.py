"""Norms and distances."""

import math
from collections.abc import Sequence

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.constants import element_type
from headrace.ops.define import operator
from headrace.ops.requirements import require_floats
from headrace.ops.samples import Sample, exactly, floats, ints

_FROM_BOTH = "Out Out@GRAD X -> X@GRAD"


def _power(magnitude: Value, exponent: float) -> Value:
    if exponent in (1, 2):
        return magnitude if exponent == 1 else magnitude * magnitude
    return g.sqrt(magnitude) if exponent == 0.5 else g.power(magnitude, exponent)


def _norm(x: Value, p: float, axes: Sequence[int], keep: bool, epsilon: float = 0) -> Value:
    """The gradient at an element of 0 is 0. `epsilon` is added to what the other elements' are divided by."""
    require_floats(x)

    def kept(x: Value) -> Value:
        if p == 0:
            return g.reduce_sum(g.cast(~g.equal(x, 0), x.dtype), axes, keep=True)
        if math.isinf(p):
            return g.reduce("maximum" if p > 0 else "minimum", g.absolute(x), axes, keep=True)
        return _power(g.reduce_sum(_power(g.absolute(x), p), axes, keep=True), 1 / p)

    def slope(cotangent: Value, x: Value) -> list[Value]:
        share = _power(g.absolute(x), p - 1) / (_power(kept(x), p - 1) + epsilon)
        return [g.where(g.equal(x, 0), 0, cotangent * g.sign(x) * share)]

    out = kept(x) if p == 0 or math.isinf(p) else g.with_gradient(kept(x), [x], slope)
    return out if keep else g.reshape(out, [size for axis, size in enumerate(x.shape) if axis not in axes] or (1,))


@operator("X -> Out", gradient="Out@GRAD X -> X@GRAD", lod_from="", samples=[Sample(floats(5, 3))])
def l1_norm(x: Value) -> Value:
    return g.reshape(g.reduce_sum(g.absolute(x)), (1,))


@operator(
    "X -> Out",
    gradient=_FROM_BOTH,
    ignores="in_dtype",
    samples=[
        Sample(floats(5, 3, 4), dim=(-2, -1)),
        Sample(floats(2, 3, 4), dim=(0, 1), keep_dim=True),
        Sample(floats(2, 3), reduce_all=True),
    ],
    rejects=[(Sample(ints(2, 3)), "needs floating-point")],
)
def frobenius_norm(
    x: Value, *, dim: Ints = (0,), keep_dim: bool = False, reduce_all: bool = False, out_dtype: int = -1
) -> Value:
    axes = range(x.rank) if reduce_all or not dim else [g.axis_of(x, axis) for axis in dim]
    return _norm(x if out_dtype < 0 else g.cast(x, element_type(out_dtype)), 2, axes, keep_dim)


@operator(
    "X -> Out",
    gradient=_FROM_BOTH,
    lod_from="",
    samples=[
        Sample(floats(5, 3, 4), axis=1),
        Sample(floats(3, 4), porder=3, keepdim=True),
        Sample(floats(3, 4), porder=1, axis=0),
        Sample(exactly([[1, -2, 0], [0, 0, 0]]), epsilon=0.5),
    ],
    rejects=[(Sample(floats(2, 3), axis=2), "has no axis 2")],
)
def p_norm(x: Value, *, porder: float = 2.0, axis: int = -1, epsilon: float = 1e-12, keepdim: bool = False) -> Value:
    return _norm(x, porder, [g.axis_of(x, axis)], keepdim, epsilon)


@operator(
    "X Y -> Out",
    gradient="Out Out@GRAD X Y -> X@GRAD Y@GRAD",
    lod_from="",
    samples=[
        Sample(floats(5, 3), floats(5, 3)),
        *(Sample(floats(2, 1, 3), floats(4, 1), p=p) for p in (0, 1, 1.5, np.inf, -np.inf)),
        Sample(exactly([1, 2]), exactly([1, 2])).against(lambda x, y: exactly([0])),
    ],
    rejects=[(Sample(floats(2, 3), floats(2)), "do not match")],
)
def dist(x: Value, y: Value, *, p: float = 2.0) -> Value:
    """The norm of `x - y` over all its elements. With `p=0`, how many differ."""
    difference = x - y
    return _norm(difference, p, range(difference.rank), keep=False)
