"""`exp`, `log`, `tanh` and `erf`. The two widths differ only in their ranges and their polynomials' degrees."""

import math
from decimal import Decimal
from functools import cache

from headrace.kernels.expressions import Expr, apply
from headrace.kernels.maths.floats import (
    bias,
    bits_of,
    bits_of_number,
    by_width,
    flipped_by,
    from_bits,
    mantissa_bits,
    power_of_two,
    rounder,
)
from headrace.kernels.maths.polynomials import LN2, PI, fit, in_parts, polynomial

_TANH_NEAR = 0.625


def _ln2_for(x: Expr) -> list[float]:
    return in_parts(LN2, by_width(x, 12, 40), 2)


def exp(x: Expr) -> Expr:
    """2**n exp(r). The power is applied in halves, since it may be out of range itself."""
    limit = by_width(x, 104, 746)  # beyond it the result is 0 or infinite anyway
    x = apply("minimum", apply("maximum", x, -limit), limit)
    shift, (high, low) = rounder(x.dtype) + 2 * bias(x.dtype), _ln2_for(x)
    shifted = apply("multiply_add", x, 1 / math.log(2), shift)
    n = apply("subtract", shifted, shift)
    r = apply("multiply_add", n, -low, apply("multiply_add", n, -high, x))
    result = polynomial(r, fit(Decimal.exp, -0.347, 0.347, by_width(x, 6, 11), given=(1, 1)))
    half = apply("right_shift", bits_of(shifted), 1)
    other_half = apply("subtract", bits_of(shifted), half)
    return apply("multiply", apply("multiply", result, power_of_two(half)), power_of_two(other_half))


def _log_ratio(square: Decimal) -> Decimal:
    s = square.sqrt()
    return ((1 + s) / (1 - s)).ln() / s


def log(x: Expr) -> Expr:
    """n ln 2 + 2 atanh((m - 1) / (m + 1)), where x = m 2**n, and m is in [sqrt(1/2), sqrt(2))."""
    dtype, places, (high, low) = x.dtype, mantissa_bits(x.dtype), _ln2_for(x)
    lowest = bits_of_number(math.sqrt(0.5), dtype)
    raised = apply("add", bits_of(x), bits_of_number(1, dtype) - lowest)
    shifted = apply("bitwise_or", apply("right_shift", raised, places), bits_of_number(rounder(dtype), dtype))
    n = apply("subtract", from_bits(shifted), rounder(dtype) + bias(dtype))
    m = from_bits(apply("add", apply("bitwise_and", raised, (1 << places) - 1), lowest))
    s = apply("divide", apply("subtract", m, 1), apply("add", m, 1))
    ratio = polynomial(apply("multiply", s, s), fit(_log_ratio, 0, 0.0295, by_width(x, 3, 7), given=(2,)))
    result = apply("multiply_add", n, high, apply("multiply_add", n, low, apply("multiply", s, ratio)))
    result = apply("where", apply("less", x, math.inf), result, x)
    result = apply("where", apply("equal", x, 0), -math.inf, result)
    return apply("where", apply("less", x, 0), math.nan, result)


def _tanh_ratio(square: Decimal) -> Decimal:
    x = square.sqrt()
    return (1 - 2 / ((2 * x).exp() + 1)) / x


def tanh(x: Expr) -> Expr:
    magnitude = apply("absolute", x)
    far = apply("subtract", 1, apply("divide", 2, apply("add", exp(apply("add", magnitude, magnitude)), 1)))
    ratio = polynomial(apply("multiply", x, x), fit(_tanh_ratio, 0, _TANH_NEAR**2, by_width(x, 5, 11), given=(1,)))
    is_near = apply("less", magnitude, _TANH_NEAR)
    return apply("where", is_near, apply("multiply", x, ratio), flipped_by(far, bits_of(x)))


@cache
def _erfc(x: Decimal) -> Decimal:
    """From the series of erf(x) exp(x**2), whose terms are all positive."""
    total, term, odd = Decimal(), x, 1
    while total + term != total:
        odd += 2
        total, term = total + term, term * 2 * x * x / odd
    return 1 - 2 / PI.sqrt() * (-x * x).exp() * total


def _erfc_exponent(x: Decimal) -> Decimal:
    return _erfc(x).ln() / LN2 / x


def _effect_on_erf(x: Decimal) -> Decimal:
    """Of an error in `_erfc_exponent`."""
    return x * _erfc(x) / (1 - _erfc(x))


def _exp2_ratio(r: Decimal) -> Decimal:
    return ((r * LN2).exp() - 1) / r


def erf(x: Expr) -> Expr:
    """1 - 2**(n + r), as 1 - 2**n - 2**n (2**r - 1), which loses nothing near zero."""
    end = by_width(x, 4, 6)  # from here on, erf rounds to 1
    magnitude, shift = apply("minimum", apply("absolute", x), end), rounder(x.dtype) + bias(x.dtype)
    ratio = polynomial(magnitude, fit(_erfc_exponent, 0, end, by_width(x, 8, 24), weight=_effect_on_erf))
    shifted = apply("multiply_add", magnitude, ratio, shift)
    r = apply("multiply_add", magnitude, ratio, apply("subtract", shift, shifted))
    power = power_of_two(bits_of(shifted))
    growth = polynomial(r, fit(_exp2_ratio, -0.5, 0.5, by_width(x, 5, 10)))
    rest = apply("multiply", apply("multiply", r, power), growth)
    return flipped_by(apply("subtract", apply("subtract", 1, power), rest), bits_of(x))
