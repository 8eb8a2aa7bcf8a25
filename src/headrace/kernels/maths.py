"""Float32 `exp`, `log`, `tanh` and `erf` as plain arithmetic, which vectorises. Each is within 4 ulp."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from headrace.kernels.expressions import Apply, Expr, apply, transform

_FLOAT32, _INT32 = np.dtype("float32"), np.dtype("int32")
_MANTISSA_BITS = 23
_ROUNDER = 1.5 * 2**_MANTISSA_BITS
"""Adding it leaves the nearest integer in the low bits."""
_ERF_END = 4
"""From here on, erf rounds to 1."""

# ln 2 in two parts. The first has few enough bits that its product with an exponent is exact.
_LN2_HIGH = math.floor(math.log(2) * 2**12) / 2**12
_LN2_LOW = math.log(2) - _LN2_HIGH


@cache
def _fit(function: Callable[[float], float], low: float, high: float, degree: int) -> Sequence[float]:
    """Coefficients, lowest power first, of the polynomial that meets `function` at the Chebyshev points."""
    fitted = Chebyshev.interpolate(np.vectorize(function), degree, [low, high])
    return [float(coefficient) for coefficient in fitted.convert(kind=Polynomial).coef]


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    result = apply("multiply_add", x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        result = apply("multiply_add", result, x, coefficient)
    return result


def _bits(x: Expr) -> Expr:
    return Apply("bitcast", (x,), _INT32)


def _from_bits(bits: Expr) -> Expr:
    return Apply("bitcast", (bits,), _FLOAT32)


def _power_of_two(exponent: Expr) -> Expr:
    return _from_bits(apply("left_shift", apply("add", exponent, 127), _MANTISSA_BITS))


def _exp_remainder(r: float) -> float:
    return (math.expm1(r) - r) / r**2 if abs(r) > 1e-6 else 0.5


def _exp(x: Expr) -> Expr:
    x = apply("minimum", apply("maximum", x, -104), 89)  # beyond these the result is 0 or infinite anyway
    shifted = apply("multiply_add", x, 1 / math.log(2), _ROUNDER)
    n = apply("subtract", shifted, _ROUNDER)
    r = apply("multiply_add", n, -_LN2_LOW, apply("multiply_add", n, -_LN2_HIGH, x))
    power = _polynomial(r, [1, 1, *_fit(_exp_remainder, -0.347, 0.347, 4)])
    exponent = apply("subtract", _bits(shifted), int(np.float32(_ROUNDER).view(_INT32)))
    half = apply("right_shift", exponent, 1)  # 2**n itself may be out of range
    return apply(
        "multiply", apply("multiply", power, _power_of_two(half)), _power_of_two(apply("subtract", exponent, half))
    )


def _log(x: Expr) -> Expr:
    lowest = int(np.float32(math.sqrt(0.5)).view(_INT32))  # x = m * 2**n, with m in [sqrt(1/2), sqrt(2))
    above = apply("subtract", _bits(x), lowest)
    n = Apply("cast", (apply("right_shift", above, _MANTISSA_BITS),), _FLOAT32)
    m = _from_bits(apply("add", apply("bitwise_and", above, 2**_MANTISSA_BITS - 1), lowest))
    s = apply("divide", apply("subtract", m, 1), apply("add", m, 1))
    log_m = apply("multiply", s, _polynomial(apply("multiply", s, s), [2 / k for k in (1, 3, 5, 7, 9)]))  # 2 atanh s
    result = apply("multiply_add", n, _LN2_HIGH, apply("multiply_add", n, _LN2_LOW, log_m))
    result = apply("where", apply("less", x, math.inf), result, x)
    result = apply("where", apply("equal", x, 0), -math.inf, result)
    return apply("where", apply("less", x, 0), math.nan, result)


def _tanh_ratio(square: float) -> float:
    return math.tanh(math.sqrt(square)) / math.sqrt(square)


def _tanh(x: Expr) -> Expr:
    magnitude = apply("absolute", x)
    far = apply("subtract", 1, apply("divide", 2, apply("add", _exp(apply("add", magnitude, magnitude)), 1)))
    signed = apply("where", apply("less", x, 0), apply("negative", far), far)
    near = apply("multiply", x, _polynomial(apply("multiply", x, x), _fit(_tanh_ratio, 0, 0.625**2, 5)))
    return apply("where", apply("less", magnitude, 0.625), near, signed)


@cache
def _erfc_exponent() -> Sequence[float]:
    """Coefficients of log2(erfc(x)) / x, fitted most closely where an error in it shows most in erf."""
    x = _ERF_END * np.sin(np.linspace(0, np.pi / 2, 201)[1:]) ** 2
    erfc = np.vectorize(math.erfc)(x)
    fitted = Chebyshev.fit(x, np.log2(erfc) / x, 8, w=x * erfc / (1 - erfc))
    return [float(coefficient) for coefficient in fitted.convert(kind=Polynomial).coef]


def _exp2_ratio(r: float) -> float:
    return math.expm1(r * math.log(2)) / r


def _erf(x: Expr) -> Expr:
    """1 - 2**(n + r), as 1 - 2**n - 2**n (2**r - 1), which loses nothing near zero."""
    magnitude = apply("minimum", apply("absolute", x), _ERF_END)
    ratio = _polynomial(magnitude, _erfc_exponent())
    shifted = apply("multiply_add", magnitude, ratio, _ROUNDER)
    r = apply("multiply_add", magnitude, ratio, apply("subtract", _ROUNDER, shifted))
    power = _power_of_two(_bits(shifted))  # the rounder's own bits are shifted out
    rest = apply("multiply", apply("multiply", r, power), _polynomial(r, _fit(_exp2_ratio, -0.5, 0.5, 5)))
    result = apply("subtract", apply("subtract", 1, power), rest)
    return _from_bits(apply("bitwise_or", _bits(result), apply("bitwise_and", _bits(x), -(2**31))))


_EXPANSIONS = {"exp": _exp, "log": _log, "tanh": _tanh, "erf": _erf}


def expand_maths(expressions: Sequence[Expr]) -> tuple[Expr, ...]:
    def expand(expr: Expr) -> Expr:
        if isinstance(expr, Apply) and expr.name in _EXPANSIONS and expr.dtype == _FLOAT32:
            return _EXPANSIONS[expr.name](*expr.arguments)
        return expr

    return transform(expressions, expand)
