"""`sin` and `cos`."""

import math
from decimal import Decimal

import numpy as np

from headrace.kernels.expressions import Expr, apply, cast_to
from headrace.kernels.maths.floats import bits_of, by_width, flipped_by, rounder
from headrace.kernels.maths.polynomials import PI, fit, in_parts, polynomial

_FLOAT64 = np.dtype("float64")
_FARTHEST = 1 << 20
"""Up to here, the count of quarter turns times a part of pi is exact. The C library takes the angles beyond."""
_BITS_IN_A_PART = 31
_LARGEST_SQUARE = 0.617
"""Of an eighth of a turn."""


def _series(square: Decimal, first: int) -> Decimal:
    return sum(((-square) ** k / math.factorial(2 * k + first) for k in range(20)), Decimal())


def _sin_ratio(square: Decimal) -> Decimal:
    return _series(square, 1)


def _cos_of_root(square: Decimal) -> Decimal:
    return _series(square, 0)


def _sin_ahead(x: Expr, quarter_turns: int) -> Expr:
    """Whole quarter turns are taken off in float64, where a float32 angle needs only two parts of pi."""
    rest = cast_to(x, _FLOAT64)
    n = apply("subtract", apply("multiply_add", rest, 2 / math.pi, rounder(_FLOAT64)), rounder(_FLOAT64))
    for part in in_parts(PI, _BITS_IN_A_PART, by_width(x, 2, 4)):
        rest = apply("multiply_add", n, -part / 2, rest)
    r = cast_to(rest, x.dtype)
    square = apply("multiply", r, r)
    ratio = polynomial(square, fit(_sin_ratio, 0, _LARGEST_SQUARE, by_width(x, 3, 6), given=(1,)))
    cosine = polynomial(square, fit(_cos_of_root, 0, _LARGEST_SQUARE, by_width(x, 4, 7), given=(1,)))

    quadrant = bits_of(apply("add", cast_to(n, x.dtype), rounder(x.dtype) + quarter_turns))
    is_even = apply("equal", apply("bitwise_and", quadrant, 1), 0)
    result = apply("where", is_even, apply("multiply", r, ratio), cosine)
    return flipped_by(result, apply("left_shift", quadrant, 8 * x.dtype.itemsize - 2))


def _is_far(x: Expr) -> Expr:
    return apply("less", _FARTHEST, apply("absolute", x))


def sin(x: Expr) -> Expr:
    return apply("sin_where", _is_far(x), x, _sin_ahead(x, 0))


def cos(x: Expr) -> Expr:
    return apply("cos_where", _is_far(x), x, _sin_ahead(x, 1))
