"""Elementwise functions of values, with Theano's gradients where a function has a corner."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from headrace import graph as g
from headrace.graph import Value
from headrace.ops import activations, transcendental

Formula = Callable[..., Value]


def with_slope(value: Value, x: Value, slope: Formula) -> Value:
    return g.with_gradient(value, [x], partial(_times_slope, slope))


def _times_slope(slope: Formula, cotangent: Value, x: Value) -> Sequence[Value]:
    return [cotangent * slope(x)]


def _as_number(x: Value) -> Value:
    return g.cast(x, g.INT32) if x.dtype == g.BOOL else x


def _is_nan(x: Value) -> Value:
    return ~g.equal(x, x)


def log1p(x: Value) -> Value:
    return transcendental.log1p(x)


def softplus(x: Value) -> Value:
    return with_slope(g.where(x < 0, 0, x) + log1p(g.exp(-g.absolute(x))), x, activations.sigmoid)


def expm1(x: Value) -> Value:
    half = g.tanh(x / 2)  # which keeps every digit near zero
    return with_slope(g.where(g.absolute(x) < 1, 2 * half / (1 - half), g.exp(x) - 1), x, g.exp)


def _sinh(x: Value) -> Value:
    return (expm1(x) - expm1(-x)) / 2


def _arcsinh(x: Value) -> Value:
    size = g.absolute(x)
    result = g.where(size < 1e8, log1p(size + size * size / (1 + g.sqrt(1 + size * size))), g.log(size) + math.log(2))
    return with_slope(g.sign(x) * result, x, _arcsinh_slope)


def _arcsinh_slope(x: Value) -> Value:
    return 1 / g.sqrt(1 + x * x)


def _inverse(function: Formula, slope: Formula) -> Formula:
    return lambda x: with_slope(function(x), x, slope)


def _arctan2(y: Value, x: Value) -> Value:
    angle = transcendental.atan(g.where(g.equal(x, 0) & g.equal(y, 0), 0, g.absolute(y) / g.absolute(x)))
    angle = g.where(x < 0, math.pi - angle, angle)
    return g.with_gradient(g.where(y < 0, -angle, angle), [y, x], _arctan2_slopes)


def _arctan2_slopes(cotangent: Value, y: Value, x: Value) -> Sequence[Value]:
    share = cotangent / (x * x + y * y)
    return share * x, -share * y


def _whole(function: Formula) -> Formula:
    return lambda x: function(x) if x.dtype.kind == "f" else x


def _ceil(x: Value) -> Value:
    return -g.floor(-x)


def _half_away(x: Value) -> Value:
    below = g.floor(size := g.absolute(x))
    return g.sign(x) * g.where(size - below < 0.5, below, below + 1)


def _half_even(x: Value) -> Value:
    below = g.floor(x)
    is_odd = below - 2 * g.floor(below / 2) > 0
    return g.where((x - below > 0.5) | (g.equal(x - below, 0.5) & is_odd), below + 1, below)


def _int_div(x: Value, y: Value) -> Value:
    if x.dtype.kind == "f":
        return g.floor(x / y)
    known = g.known_integers(y)
    is_safe = known is not None and all(isinstance(each, int) and each for each in known)
    return g.floor_divide(x, y if is_safe else g.check(y, ~g.equal(y, 0), "an integer is divided by zero"))


def _mod(x: Value, y: Value) -> Value:
    """With the sign of `y`."""
    if x.dtype.kind != "f":
        return x - y * _int_div(x, y)
    rest = g.fmod(x, y)
    rest = g.where(((rest < 0) ^ (y < 0)) & ~g.equal(rest, 0), rest + y, rest)
    return g.with_gradient(rest, [x, y], _mod_slopes)


def _mod_slopes(cotangent: Value, x: Value, y: Value) -> Sequence[Value]:
    return cotangent, -cotangent * g.floor(x / y)


def whole_power(x: Value, exponent: int) -> Value:
    if exponent < 2:
        return x if exponent == 1 else g.full(x.shape, 1, x.dtype) if exponent == 0 else 1 / whole_power(x, -exponent)
    root = whole_power(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


def _pow(x: Value, y: Value) -> Value:
    if x.dtype.kind == "f":
        return g.with_gradient(g.power(x, y), [x, y], _pow_slopes)
    result = g.full(x.shape, 1, x.dtype)
    if x.dtype.kind == "i":  # a fraction is cut to 0
        result = g.where((y < 0) & ~g.equal(g.absolute(x), 1), 0, result)
    for bit in range(7):  # enough for any base but 0 and 1 to overflow
        result, x = g.where(g.equal((y >> bit) & 1, 1), result * x, result), x * x
    return g.where(y >> 7 > 0, result * x, result) if y.dtype.itemsize > 1 else result


def _pow_slopes(cotangent: Value, x: Value, y: Value) -> Sequence[Value]:
    return cotangent * y * _pow(x, y - 1), g.where(g.equal(x, 0), 0, cotangent * g.log(x) * _pow(x, y))


def _folded(function: Formula) -> Formula:
    return lambda *operands: reduce(function, map(_as_number, operands))


SAME: dict[str, Formula] = {
    "add": _folded(Value.__add__),
    "mul": _folded(Value.__mul__),
    "sub": _folded(Value.__sub__),
    "int_div": _folded(_int_div),
    "mod": _folded(_mod),
    "pow": _folded(_pow),
    "neg": lambda x: 0 - _as_number(x) if x.dtype.kind in "ub" else -x,
    "abs_": lambda x: x if x.dtype.kind in "ub" else g.absolute(x),
    "sgn": lambda x: g.where(_is_nan(x), x, g.sign(_as_number(x))) if x.dtype.kind == "f" else g.sign(_as_number(x)),
    "sqr": lambda x: _as_number(x) * _as_number(x),
    "maximum": lambda x, y: g.maximum(y, x),  # so that a tie's gradient goes to x
    "minimum": lambda x, y: g.minimum(y, x),
    "clip": lambda x, low, high: g.where(x < low, low, g.where(x > high, high, x)),
    "round_half_to_even": _whole(_half_even),
    "round_half_away_from_zero": _whole(_half_away),
}
"""These give the type that all their operands are promoted to."""

BITWISE: dict[str, Formula] = {
    "and_": lambda *x: reduce(Value.__and__, x),
    "or_": lambda *x: reduce(Value.__or__, x),
    "xor": lambda *x: reduce(Value.__xor__, x),
    "invert": Value.__invert__,
}

FLOATING: dict[str, Formula] = {
    "true_div": Value.__truediv__,
    "inv": lambda x: 1 / x,
    "sqrt": g.sqrt,
    "exp": g.exp,
    "exp2": lambda x: g.power(g.full(x.shape, 2, x.dtype), x),
    "expm1": expm1,
    "log": g.log,
    "log2": lambda x: g.log(x) / math.log(2),
    "log10": lambda x: g.log(x) / math.log(10),
    "log1p": log1p,
    "sin": g.sin,
    "cos": g.cos,
    "tan": lambda x: g.sin(x) / g.cos(x),
    "arcsin": _inverse(transcendental.asin, lambda x: 1 / g.sqrt(1 - x * x)),
    "arccos": _inverse(transcendental.acos, lambda x: -1 / g.sqrt(1 - x * x)),
    "arctan": _inverse(transcendental.atan, lambda x: 1 / (1 + x * x)),
    "arctan2": _arctan2,
    "sinh": _sinh,
    "cosh": lambda x: (g.exp(x) + g.exp(-x)) / 2,
    "tanh": g.tanh,
    "arcsinh": _arcsinh,
    "arccosh": lambda x: log1p(x - 1 + g.sqrt(x - 1) * g.sqrt(x + 1)),
    "arctanh": lambda x: (log1p(x) - log1p(-x)) / 2,
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "erf": g.erf,
    "floor": g.floor,
    "ceil": _ceil,
    "trunc": lambda x: g.where(x < 0, _ceil(x), g.floor(x)),
    "sigmoid": activations.sigmoid,
    "softplus": softplus,
}
"""Integers are first made floats."""

TESTS: dict[str, Formula] = {
    "lt": Value.__lt__,
    "le": Value.__le__,
    "gt": Value.__gt__,
    "ge": Value.__ge__,
    "eq": g.equal,
    "neq": lambda x, y: ~g.equal(x, y),
    "isnan": _is_nan,
    "isinf": lambda x: g.equal(g.absolute(x), math.inf) if x.dtype.kind == "f" else g.full(x.shape, False, g.BOOL),
}
