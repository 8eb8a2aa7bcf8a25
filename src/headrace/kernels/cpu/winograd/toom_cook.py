"""The small linear maps behind Winograd's convolution, along one axis.

A correlation of `taps` weights `g` with `TILE + taps - 1` inputs `d` gives TILE results. Evaluating at as many points
as there are inputs takes one multiplication for each: the results are `RESULTS' (WEIGHTS g * INPUTS d)`, where ' is the
transpose. For their cotangents `r`, the gradient of the weights is `WEIGHTS' (RESULTS r * INPUTS d)`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
from numpy.polynomial import polynomial

from headrace.kernels.expressions import Expr, apply

TILE = 4

POINTS = {3: (0.625, 1.5), 5: (0.5, 1.0, 2.0)}
"""By the number of taps. Each is used with both signs, beside zero and infinity. Near reciprocals round least."""


@dataclass(frozen=True)
class Transform:
    """A matrix whose rows are for zero, each point and its negative, and infinity; or the transpose of one."""

    matrix: tuple[tuple[float, ...], ...]
    is_transposed: bool = False

    @property
    def transposed(self) -> "Transform":
        return Transform(self.matrix, not self.is_transposed)

    @property
    def inputs(self) -> int:
        return len(self.matrix) if self.is_transposed else len(self.matrix[0])

    @property
    def outputs(self) -> int:
        return self.transposed.inputs

    def __call__(self, values: Sequence[Expr]) -> list[Expr]:
        """The rows of a point and its negative differ only in the signs of odd powers, and so share their work."""
        first, *middle, last = self.matrix
        if self.is_transposed:
            pairs = list(zip(values[1:-1:2], values[2:-1:2]))
            halves = [[apply(name, *pair) for pair in pairs] for name in ("add", "subtract")]
            columns = enumerate(zip(first, *middle[::2], last))
            return [_dot(column, [values[0], *halves[power % 2], values[-1]]) for power, column in columns]
        results = [_dot(first, values)]
        for row in middle[::2]:
            scale = next(weight for weight in reversed(row[1::2]) if weight)
            even, odd = _dot(row[::2], values[::2]), _dot([weight / scale for weight in row[1::2]], values[1::2])
            results += [_dot([1, sign * scale], [even, odd]) for sign in (1, -1)]
        return [*results, _dot(last, values)]


def _dot(weights: Sequence[float], values: Sequence[Expr]) -> Expr:
    def add(total: Expr, term: tuple[float, Expr]) -> Expr:
        weight, value = term
        if abs(weight) == 1:
            return apply("add" if weight > 0 else "subtract", total, value)
        return apply("multiply_add", value, weight, total)

    (weight, value), *rest = sorted((term for term in zip(weights, values) if term[0]), key=lambda term: term[0] != 1)
    return reduce(add, rest, value if weight == 1 else apply("multiply", value, weight))


@dataclass(frozen=True)
class Transforms:
    inputs: Transform
    weights: Transform
    results: Transform


@cache
def transforms(taps: int) -> Transforms:
    points = np.array([0, *(sign * point for point in POINTS[taps] for sign in (1, -1))])
    # Lagrange's polynomials, with their denominators moved to the weights.
    numerators = [polynomial.polyfromroots(np.delete(points, number)) for number in range(len(points))]
    denominators = np.array([[polynomial.polyval(*pair)] for pair in zip(points, numerators)])
    matrices = (
        [*(np.append(each, 0) for each in numerators), polynomial.polyfromroots(points)],
        [*polynomial.polyvander(points, taps - 1) / denominators, np.eye(taps)[-1]],
        [*polynomial.polyvander(points, TILE - 1), np.eye(TILE)[-1]],
    )
    return Transforms(*(Transform(tuple(tuple(map(float, row)) for row in each)) for each in matrices))
