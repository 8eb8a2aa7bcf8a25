"""Telling, in floats, whether arithmetic on a caller's sizes could overflow."""

from collections.abc import Container, Iterable
from functools import cache, partial, reduce

import numpy as np

from headrace.kernels.expressions import Const, Expr, Index, apply, cast_to
from headrace.sizes import Atom, Maximum, Minimum, Quotient, Size, Symbol, bounds_of, terms_of

_FLOAT = np.dtype("float64")


def _combined(function: str, first: int, others: Iterable[Expr]) -> Expr:
    return reduce(partial(apply, function), [Const(first, _FLOAT), *others])


def magnitude(sizes: Iterable[Size], given: Container[Symbol]) -> Expr:
    """At least the absolute value of the sizes' sum, and of every step on the way. Other symbols count as 1."""
    inner: list[Size] = []

    @cache
    def of_atom(atom: Atom) -> Expr:
        if isinstance(atom, Quotient):
            inner.extend([atom.dividend, atom.divisor])
            divisor = max(atom.divisor, 1) if isinstance(atom.divisor, int) else 1
            return apply("add", apply("multiply", of_sum([atom.dividend]), 1 / divisor), 1)
        if isinstance(atom, Maximum | Minimum):
            # A huge constant that only clamps, as in min(n, 2**31 - 1), must not count as a factor.
            inner.extend(each for each in atom.operands if not isinstance(each, int))
            sign = 1 if isinstance(atom, Maximum) else -1
            nearest = reduce(partial(apply, "minimum"), (at_most(-sign * each) for each in atom.operands))
            return reduce(partial(apply, "maximum"), (at_most(sign * each) for each in atom.operands), nearest)
        return apply("add", cast_to(Index(atom), _FLOAT), 1) if atom in given else Const(1, _FLOAT)

    def of_terms(terms: Iterable[tuple[tuple[Atom, ...], int]]) -> Expr:
        merged: dict[tuple[Atom, ...], int] = {}
        for factors, scale in terms:
            merged[factors] = merged.get(factors, 0) + abs(scale)
        return _combined("add", 0, (_combined("multiply", k, map(of_atom, x)) for x, k in merged.items()))

    def of_sum(parts: Iterable[Size]) -> Expr:
        return of_terms(term for part in parts for term in terms_of(part).items())

    def at_most(size: Size) -> Expr:
        """From the terms that may be positive."""
        return of_terms((x, k) for x, k in terms_of(size).items() if k > 0 or any(bounds_of(y)[0] < 0 for y in x))

    result = of_sum(sizes)
    while inner:  # a divisor may hold further steps
        steps, inner = inner, []
        result = apply("add", result, of_sum(steps))
    return result
