"""Arithmetic, comparisons and logic."""

import math
from collections.abc import Callable
from functools import partial, reduce

from headrace import graph as g
from headrace.graph import require
from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading.building import emit
from headrace.onnx.reading.converters import converts
from headrace.onnx.reading.elements import dtype_of
from headrace.onnx.reading.idioms import BIAS, SCALE, as_layer_norm, into_layer_norm
from headrace.onnx.reading.tensors import Tensor


def _unary(op_type: str) -> Callable[[Tensor], Tensor]:
    return lambda x: emit(op_type, x)


def _pair(combine: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, y: combine(x, y)


for _name in "Abs Acos Asin Atan Ceil Cos Erf Exp Floor Log Log1p Reciprocal Sign Sin Sqrt Tanh".split():  # noqa: SIM905
    converts(_name)(_unary(_name.lower()))

for _name, _combine in {
    "Sub": a.subtract,
    "Less": a.less,
    "LessOrEqual": a.at_most,
    "Greater": a.greater,
    "GreaterOrEqual": a.at_least,
    "Equal": a.equal,
    "And": a.both,
    "Or": a.either,
}.items():
    converts(_name)(_combine)

converts("Add")(lambda x, y: into_layer_norm(BIAS, x, y) or a.add(x, y))
converts("Mul")(lambda x, y: into_layer_norm(SCALE, x, y) or into_layer_norm(SCALE, y, x) or a.multiply(x, y))
converts("Div")(lambda x, y: as_layer_norm(x, y) or a.divide(x, y))
converts("Neg")(a.negative)
converts("Not")(a.negation)
converts("Round")(a.round_half_even)
converts("Where")(a.where)
converts("Xor")(lambda x, y: a.negation(a.equal(x, y)))
converts("Sum")(lambda *xs: reduce(a.add, xs))
converts("Mean")(lambda *xs: a.divide(reduce(a.add, xs), len(xs)))
converts("Max")(lambda *xs: reduce(a.maximum, xs))
converts("Min")(lambda *xs: reduce(a.minimum, xs))
converts("IsNaN")(lambda x: a.negation(a.at_most(x, x)))
converts("Tan")(lambda x: a.divide(emit("sin", x), emit("cos", x)))


@converts("Cast")
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """The other attributes concern only float8."""
    return a.cast(x, dtype_of(to))


@converts("CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return a.cast(x, like.dtype)


@converts("Pow")
def power(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind != "f" and y.dtype.kind == "f":
        return a.cast(a.power(a.cast(x, g.FLOAT64), a.cast(y, g.FLOAT64)), x.dtype)
    return a.power(x, a.cast(y, x.dtype))


@converts("Mod")
def modulus(x: Tensor, y: Tensor, *, fmod: int = 0) -> Tensor:
    """With `fmod` it has the sign of `x`, as Fluid's has for integers. Without, that of `y`, as for floats."""
    if bool(fmod) != (x.dtype.kind == "f") or x.dtype.kind == "u":
        return a.remainder(x, y)
    if fmod:
        rest = a.remainder(emit("abs", x), emit("abs", y))
        return a.where(a.less(x, 0), a.negative(rest), rest)
    rest = a.remainder(x, y)
    return a.where(a.where(a.less(y, 0), a.greater(rest, 0), a.less(rest, 0)), a.add(rest, y), rest)


@converts("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    below = a.at_most(x, -math.inf if detect_negative else math.nan)
    return a.either(below, a.at_least(x, math.inf if detect_positive else math.nan))


def _bitwise(function: str, x: Tensor, y: Tensor) -> Tensor:
    return a.broadcast_from(emit("headrace_bitwise", x, y, function=function), x.shape, y.shape)


for _name in ("And", "Or", "Xor"):
    converts(f"Bitwise{_name}")(_pair(partial(_bitwise, _name.lower())))

converts("BitwiseNot")(lambda x: _bitwise("xor", x, a.as_tensor(-1, x.dtype)))


@converts("BitShift")
def shift(x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    require(direction in ("LEFT", "RIGHT"), f"the direction must be LEFT or RIGHT, got {direction!r}")
    return _bitwise(direction.lower(), x, y)


@converts("Expm1")
def expm1(x: Tensor) -> Tensor:
    """Near 0 it goes by the tangent of half of `x`, which loses nothing to cancellation."""
    tangent = emit("tanh", a.multiply(x, 0.5))
    near = a.divide(a.multiply(tangent, 2), a.subtract(1, tangent))
    return a.where(a.less(emit("abs", x), 1), near, a.subtract(emit("exp", x), 1))


@converts("Cosh")
def cosh(x: Tensor) -> Tensor:
    root = emit("exp", a.multiply(emit("abs", x), 0.5))  # whose square overflows a little before the result does
    return a.add(a.multiply(a.multiply(root, 0.5), root), a.divide(a.divide(0.5, root), root))


converts("Sinh")(lambda x: a.multiply(emit("tanh", x), cosh(x)))
converts("Atanh")(lambda x: a.multiply(a.subtract(emit("log1p", x), emit("log1p", a.negative(x))), 0.5))

_HUGE = 1e9
"""Beyond this, 1 is nothing beside a square."""


def _log_of_twice(x: Tensor) -> Tensor:
    return a.add(emit("log", x), math.log(2))


@converts("Asinh")
def asinh(x: Tensor) -> Tensor:
    size, square = emit("abs", x), a.multiply(x, x)
    usual = emit("log1p", a.add(size, a.divide(square, a.add(emit("sqrt", a.add(square, 1)), 1))))
    return a.multiply(emit("sign", x), a.where(a.greater(size, _HUGE), _log_of_twice(size), usual))


@converts("Acosh")
def acosh(x: Tensor) -> Tensor:
    excess = a.subtract(x, 1)
    usual = emit("log1p", a.add(excess, a.multiply(emit("sqrt", excess), emit("sqrt", a.add(x, 1)))))
    return a.where(a.greater(x, _HUGE), _log_of_twice(x), usual)
