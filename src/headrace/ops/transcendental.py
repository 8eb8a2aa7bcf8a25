"""Functions that are no primitive, built from those that are. Each is within a few ulp, in float64 too."""

import math

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.requirements import require_floats
from headrace.ops.samples import Sample, exactly, floats, ints
from headrace.ops.unary import FROM_INPUT

_TAN_SIXTEENTH_TURN = math.sqrt(2) - 1


def _small_arctangent(t: Value) -> Value:
    """Taylor's series, with as many terms as the dtype can show up to `_TAN_SIXTEENTH_TURN`."""
    terms = math.ceil(math.log(np.finfo(t.dtype).eps) / math.log(_TAN_SIXTEENTH_TURN**2))
    square, tail = t * t, g.zeros_like(t)
    for k in range(terms - 1, 0, -1):
        tail = (tail + (-1) ** k / (2 * k + 1)) * square
    return t + t * tail


def _angle(y: Value, x: Value) -> Value:
    """That of a point in the first quadrant, measured from whichever of 0, 45 and 90 degrees is nearest."""
    is_steep, is_flat = y * _TAN_SIXTEENTH_TURN > x, y < x * _TAN_SIXTEENTH_TURN
    rise = g.where(is_steep, -x, g.where(is_flat, y, y - x))
    run = g.where(is_steep, y, g.where(is_flat, x, y + x))
    offset = _small_arctangent(rise / run)
    return g.where(is_steep, offset + math.pi / 2, g.where(is_flat, offset, offset + math.pi / 4))


def _other_leg(x: Value) -> Value:
    """`sqrt(1 - x * x)`, without cancellation near 1."""
    return g.sqrt((1 - x) * (1 + x))


_SINES = [Sample(floats(5, 7, low=-0.95, high=0.95)), Sample(floats(9, low=-0.95, high=0.95, dtype="float64"))]
_INTEGERS = [(Sample(ints(2)), "needs floating-point")]


@operator(
    "X -> Out",
    gradient=FROM_INPUT,
    samples=[Sample(floats(5, 7, low=-4, high=4)), Sample(exactly([-np.inf, -1, 0, 1e-20, 1e10], "float64"))],
    rejects=_INTEGERS,
)
def atan(x: Value) -> Value:
    angle = _angle(g.absolute(require_floats(x)), g.constant(1, x.dtype))
    return g.where(x < 0, -angle, angle)


@atan.gradient
def _atan_gradient(cotangent: Value, x: Value) -> Value:
    return cotangent / (1 + x * x)


@operator("X -> Out", gradient=FROM_INPUT, samples=_SINES, rejects=_INTEGERS)
def asin(x: Value) -> Value:
    angle = _angle(g.absolute(require_floats(x)), _other_leg(x))
    return g.where(x < 0, -angle, angle)


@asin.gradient
def _asin_gradient(cotangent: Value, x: Value) -> Value:
    return cotangent / _other_leg(x)


@operator("X -> Out", gradient=FROM_INPUT, samples=_SINES, rejects=_INTEGERS)
def acos(x: Value) -> Value:
    angle = _angle(_other_leg(require_floats(x)), g.absolute(x))
    return g.where(x < 0, math.pi - angle, angle)


@acos.gradient
def _acos_gradient(cotangent: Value, x: Value) -> Value:
    return -cotangent / _other_leg(x)


@operator(
    "X -> Out",
    gradient=FROM_INPUT,
    samples=[Sample(floats(5, 7, low=-0.9, high=9)), Sample(exactly([-1e-30, 0, 1e-12])).against(np.log1p)],
    rejects=_INTEGERS,
)
def log1p(x: Value) -> Value:
    """`log(1 + x)`, with what the sum loses to rounding put back."""
    rounded = 1 + require_floats(x)
    lost = g.where((rounded > 0) & (rounded < math.inf), (x - (rounded - 1)) / rounded, 0)
    return g.with_gradient(g.log(rounded) + lost, [x], _log1p_slope)


def _log1p_slope(cotangent: Value, x: Value) -> list[Value]:
    return [cotangent / (1 + x)]


@operator(
    "X -> Out",
    gradient=FROM_INPUT,
    samples=[
        Sample(floats(5, 7, low=-6, high=6)),
        Sample(exactly([-200, -25, 0, 25, 200])),
        Sample(floats(9, low=-6, high=6, dtype="float64"), threshold=-1),
        Sample(floats(20, low=-4, high=4), threshold=2).against(
            lambda x: x * np.tanh(np.where(x > 2, x, np.where(x < -2, np.exp(x), np.log1p(np.exp(x)))))
        ),
    ],
    rejects=_INTEGERS,
)
def mish(x: Value, *, threshold: float = 20.0) -> Value:
    """`x * tanh(softplus(x))`. Beyond a positive `threshold`, the softplus is `x` above and `exp(x)` below."""
    decay = g.exp(g.where(require_floats(x) < 0, x, -x))
    softplus = g.where(x < 0, 0, x) + log1p(decay)
    if threshold > 0:
        softplus = g.where(x > threshold, x, g.where(x < -threshold, decay, softplus))
    return x * g.tanh(softplus)
