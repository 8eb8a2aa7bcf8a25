"""Telling, in floats, whether arithmetic on a caller's sizes could overflow."""

from collections.abc import Container, Iterable
from functools import partial, reduce

import numpy as np

from headrace.kernels.expressions import Const, Expr, Index, apply, cast_to
from headrace.sizes import Atom, Maximum, Minimum, Quotient, Size, Symbol, terms_of

_FLOAT = np.dtype("float64")


def _combined(function: str, first: int, others: Iterable[Expr]) -> Expr:
    return reduce(partial(apply, function), [Const(first, _FLOAT), *others])


def magnitude(sizes: Iterable[Size], given: Container[Symbol]) -> Expr:
    """At least the absolute value of the sizes' sum, and of every step on the way. Other symbols count as 1."""
    atoms: dict[Atom, Expr] = {}
    inner: list[Size] = []

    def of_atom(atom: Atom) -> Expr:
        if atom not in atoms:
            atoms[atom] = new_atom(atom)
        return atoms[atom]

    def new_atom(atom: Atom) -> Expr:
        if isinstance(atom, Quotient):
            inner.extend([atom.dividend, atom.divisor])
            divisor = max(atom.divisor, 1) if isinstance(atom.divisor, int) else 1
            return apply("add", apply("multiply", of_sum([atom.dividend]), 1 / divisor), 1)
        if isinstance(atom, Maximum | Minimum):
            return of_sum(atom.operands)
        return apply("add", cast_to(Index(atom), _FLOAT), 1) if atom in given else Const(1, _FLOAT)

    def of_sum(parts: Iterable[Size]) -> Expr:
        merged: dict[tuple[Atom, ...], int] = {}
        for factors, scale in (term for part in parts for term in terms_of(part).items()):
            merged[factors] = merged.get(factors, 0) + abs(scale)
        terms = (_combined("multiply", k, map(of_atom, x)) for x, k in merged.items())
        return _combined("add", 0, terms)

    outer = of_sum(sizes)
    return apply("add", outer, of_sum(list(inner)))
