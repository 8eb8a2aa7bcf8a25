"""Fits polynomials by least squares at Chebyshev points, in decimals that are far more exact than float64."""

import math
from collections.abc import Callable, Sequence
from decimal import Context, Decimal, localcontext
from functools import cache
from operator import mul
from typing import TypeAlias

from headrace.kernels.expressions import Expr, apply

Exact: TypeAlias = Callable[[Decimal], Decimal]

_DIGITS = 90
"""The normal equations lose about half of them."""
_POINTS = 64


def _arctan_of_inverse(n: int) -> Decimal:
    return sum((Decimal((-1) ** k) / ((2 * k + 1) * n ** (2 * k + 1)) for k in range(_DIGITS)), Decimal())


with localcontext(Context(_DIGITS)):
    LN2 = Decimal(2).ln()
    PI = 16 * _arctan_of_inverse(5) - 4 * _arctan_of_inverse(239)  # Machin's formula


@cache
def fit(
    function: Exact, low: float, high: float, degree: int, given: tuple[int, ...] = (), weight: Exact | None = None
) -> Sequence[float]:
    """Coefficients, lowest power first, of which the first are `given`. Errors count in proportion to `weight`."""
    with localcontext(Context(_DIGITS)):
        rows = []
        for point in range(_POINTS):
            x = Decimal.from_float(low + (high - low) * math.sin(math.pi / 2 * (point + 0.5) / _POINTS) ** 2)
            rest, scale = function(x) - sum(each * x**k for k, each in enumerate(given)), weight(x) if weight else 1
            rows.append([*(scale * x**k for k in range(len(given), degree + 1)), scale * rest])
        columns = list(zip(*rows))
        return [*given, *map(float, _solved([[sum(map(mul, a, b)) for b in columns] for a in columns[:-1]]))]


def _solved(equations: list[list[Decimal]]) -> list[Decimal]:
    """Gauss-Jordan elimination. Each row ends in its right-hand side."""
    for k in range(len(equations)):
        pivot = [each / equations[k][k] for each in equations[k]]
        equations = [[a - row[k] * b for a, b in zip(row, pivot)] for row in equations]
        equations[k] = pivot
    return [row[-1] for row in equations]


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    result = apply("multiply_add", x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        result = apply("multiply_add", result, x, coefficient)
    return result


def in_parts(constant: Decimal, bits: int, count: int) -> list[float]:
    """Each but the last has the next `bits` binary places, so that its product with a small integer is exact."""
    numerator, denominator = constant.as_integer_ratio()
    parts = []
    for part in range(1, count):
        head, numerator = divmod(numerator << bits, denominator)
        parts.append(math.ldexp(head, -bits * part))
    return [*parts, math.ldexp(numerator / denominator, -bits * (count - 1))]
