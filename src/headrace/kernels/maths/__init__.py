"""Transcendental functions as plain arithmetic, which vectorises. Each is within 4 ulp, in float32 and float64."""

from collections.abc import Sequence

from headrace.kernels.expressions import Apply, Expr, transform
from headrace.kernels.maths.exponential import erf, exp, log, tanh
from headrace.kernels.maths.floats import floor
from headrace.kernels.maths.trigonometric import cos, sin
from headrace.kernels.target import Target

_EXPANSIONS = {"exp": exp, "log": log, "tanh": tanh, "erf": erf, "sin": sin, "cos": cos}


def expand_maths(expressions: Sequence[Expr], target: Target) -> tuple[Expr, ...]:
    expansions = _EXPANSIONS if target.has_floor else _EXPANSIONS | {"floor": floor}

    def expand(expr: Expr) -> Expr:
        if isinstance(expr, Apply) and expr.name in expansions:
            return expansions[expr.name](*expr.arguments)
        return expr

    return transform(expressions, expand)
