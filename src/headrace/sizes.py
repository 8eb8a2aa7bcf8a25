"""Integer expressions in a normal form: polynomials over symbols, floor divisions, minima and maxima.

They serve as the run-time sizes of tensors and as the indices inside kernels. A constant is a plain
`int`. Two expressions are `==` when their normal forms are the same, whatever their values may be.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from operator import attrgetter, is_
from typing import TypeAlias, Union

Size: TypeAlias = Union[int, "Symbolic"]
Shape: TypeAlias = tuple[Size, ...]
Bindings: TypeAlias = Mapping["Symbol", Size]
Terms: TypeAlias = dict[tuple["Atom", ...], int]
Bounds: TypeAlias = tuple[float, float]

_text = attrgetter("text")


class Symbolic:
    """A size that is not a constant."""

    text: str
    symbols: frozenset[Symbol]
    bounds: Bounds
    terms: Terms

    def substitute(self, bindings: Bindings) -> Size:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Symbolic) and self.text == other.text

    def __bool__(self) -> bool:
        raise TypeError(f"the size {self} is not known until the program runs")

    def __add__(self, other: Size) -> Size:
        if isinstance(other, int):
            return _plus_constant(self, other) if other else self
        return total((self, other)) if isinstance(other, Symbolic) else NotImplemented

    def __mul__(self, other: Size) -> Size:
        if isinstance(other, int):
            return (
                self if other == 1 else _in_order({atoms: k * other for atoms, k in self.terms.items()}) if other else 0
            )
        if not isinstance(other, Symbolic):
            return NotImplemented
        result: Terms = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                atoms = tuple(sorted(left + right, key=_text))
                result[atoms] = result.get(atoms, 0) + a * b
        return _normalise(result)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        if isinstance(other, int):
            return self + -other
        return _difference(self, other) if isinstance(other, Symbolic) else NotImplemented

    def __rsub__(self, other: Size) -> Size:
        return _difference(other, self)

    def __floordiv__(self, other: Size) -> Size:
        return _divide(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _divide(other, self)

    # A remainder is spelled with its quotient, so that `q * d + r` cancels by itself.
    def __mod__(self, other: Size) -> Size:
        return self - other * (self // other)

    def __rmod__(self, other: Size) -> Size:
        return other - self * (other // self)


class Atom(Symbolic):
    """A factor that polynomial arithmetic cannot take apart."""

    def __init__(self, text: str, symbols: frozenset[Symbol], bounds: Bounds) -> None:
        self.text, self.symbols, self.bounds = text, symbols, bounds

    @property
    def terms(self) -> Terms:  # type: ignore[override]
        return {(self,): 1}


class Symbol(Atom):
    """An unknown in `range(limit)`, or any natural number if the limit is not a constant."""

    def __init__(self, name: str, limit: Size | None = None) -> None:
        self.text = name
        super().__init__(name, frozenset([self]), (0, max(limit - 1, 0) if isinstance(limit, int) else math.inf))

    def substitute(self, bindings: Bindings) -> Size:
        return bindings.get(self, self)


class Quotient(Atom):
    """Floor division. A divisor of zero, which only an empty tensor can give, counts as one."""

    def __init__(self, dividend: Size, divisor: Size) -> None:
        self.dividend, self.divisor = dividend, divisor
        low, high = bounds_of(dividend)
        if isinstance(divisor, int):
            low, high = (edge // divisor if math.isfinite(edge) else edge for edge in (low, high))
        else:
            low, high = min(low, 0), max(high, 0)
        super().__init__(f"div({dividend}, {divisor})", symbols_of(dividend, divisor), (low, high))

    def substitute(self, bindings: Bindings) -> Size:
        return _divide(substitute(self.dividend, bindings), substitute(self.divisor, bindings))


class Maximum(Atom):
    def __init__(self, a: Size, b: Size) -> None:
        self.operands = tuple(sorted((a, b), key=repr))
        low, high = map(max, bounds_of(a), bounds_of(b))
        super().__init__(f"max{self.operands}", symbols_of(a, b), (low, high))

    def substitute(self, bindings: Bindings) -> Size:
        return largest(*(substitute(operand, bindings) for operand in self.operands))


class Minimum(Atom):
    def __init__(self, a: Size, b: Size) -> None:
        self.operands = tuple(sorted((a, b), key=repr))
        low, high = map(min, bounds_of(a), bounds_of(b))
        super().__init__(f"min{self.operands}", symbols_of(a, b), (low, high))

    def substitute(self, bindings: Bindings) -> Size:
        return smallest(*(substitute(operand, bindings) for operand in self.operands))


class Polynomial(Symbolic):
    """Most are steps on the way to another, so their text and bounds are worked out only if asked for."""

    def __init__(self, terms: Terms) -> None:
        """`terms` are sorted, with any constant last."""
        self.terms = terms

    @cached_property
    def symbols(self) -> frozenset[Symbol]:  # type: ignore[override]
        return frozenset().union(*[atom.symbols for atoms in self.terms for atom in atoms])

    @cached_property
    def text(self) -> str:  # type: ignore[override]
        spelled = ("*".join(map(repr, atoms if k == 1 and atoms else (k, *atoms))) for atoms, k in self.terms.items())
        return " + ".join(spelled).replace("+ -", "- ")

    @cached_property
    def bounds(self) -> Bounds:  # type: ignore[override]
        lows, highs = zip(*[_term_bounds(atoms, k) for atoms, k in self.terms.items()])
        return sum(lows), sum(highs)

    def substitute(self, bindings: Bindings) -> Size:
        result: Terms = {}
        for atoms, k in self.terms.items():
            new = tuple([substitute(atom, bindings) for atom in atoms])
            for each, scale in ({atoms: 1} if all(map(is_, new, atoms)) else terms_of(product(new))).items():
                result[each] = result.get(each, 0) + k * scale
        return _normalise(result)


def _term_bounds(atoms: tuple[Atom, ...], coefficient: int) -> Bounds:
    span: Bounds = coefficient, coefficient
    for atom in atoms:
        corners = [a * b if a and b else 0 for a in span for b in atom.bounds]
        span = min(corners), max(corners)
    return span


def _normalise(terms: Terms) -> Size:
    kept = [term for term in terms.items() if term[1]]
    if len(kept) > 1:
        kept.sort(key=lambda term: (not term[0], [*map(_text, term[0])]))
    return _in_order(dict(kept))


def _in_order(terms: Terms) -> Size:
    """`_normalise`, for terms that are sorted already, and none of which is zero."""
    if len(terms) != 1:
        return Polynomial(terms) if terms else 0
    [(atoms, k)] = terms.items()
    return k if not atoms else atoms[0] if k == 1 and len(atoms) == 1 else Polynomial(terms)


def _plus_constant(size: Symbolic, constant: int) -> Size:
    terms = size.terms.copy()
    if constant := constant + terms.pop((), 0):
        terms[()] = constant
    return _in_order(terms)


def _difference(a: Size, b: Size) -> Size:
    terms = dict(terms_of(a))
    for atoms, k in terms_of(b).items():
        terms[atoms] = terms.get(atoms, 0) - k
    return _normalise(terms)


def _divide(dividend: Size, divisor: Size) -> Size:
    if divisor in (0, 1):
        return dividend
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor
    if dividend == divisor:
        return 1
    whole, rest = _split_multiples(dividend, divisor)
    if rest == 0:
        return whole
    if isinstance(divisor, int):
        low, high = bounds_of(rest)
        if math.isfinite(high - low) and low // divisor == high // divisor:
            return whole + int(low // divisor)
        if (common := math.gcd(divisor, *terms_of(rest).values())) > 1:
            return whole + _divide(_divide(rest, common), divisor // common)
    if isinstance(rest, Quotient):
        return whole + Quotient(rest.dividend, rest.divisor * divisor)
    return whole + Quotient(rest, divisor)


def _split_multiples(size: Size, unit: Size) -> tuple[Size, Size]:
    """`whole, rest` with `size == whole * unit + rest`, where `whole` takes each term that `unit` divides."""
    if len(terms_of(unit)) > 1:
        return 0, size
    [(factors, scale)] = terms_of(unit).items()
    whole: Terms = {}
    rest: Terms = {}
    for atoms, k in terms_of(size).items():
        if k % scale or any(atoms.count(factor) < factors.count(factor) for factor in factors):
            rest[atoms] = k
            continue
        remaining = list(atoms)
        for factor in factors:
            remaining.remove(factor)
        whole[tuple(remaining)] = k // scale
    return _normalise(whole), _normalise(rest)


def terms_of(size: Size) -> Terms:
    return {(): size} if isinstance(size, int) else size.terms


def bounds_of(size: Size) -> Bounds:
    return (size, size) if isinstance(size, int) else size.bounds


def symbols_of(*sizes: Size) -> frozenset[Symbol]:
    return frozenset().union(*[size.symbols for size in sizes if not isinstance(size, int)])


def substitute(size: Size, bindings: Bindings) -> Size:
    return size if isinstance(size, int) or bindings.keys().isdisjoint(size.symbols) else size.substitute(bindings)


def evaluate(size: Size, bindings: Bindings) -> int:
    value = substitute(size, bindings)
    assert isinstance(value, int), f"{value} is unbound"
    return value


def fixed(size: Size) -> int:
    """A size that is known to be a constant."""
    return evaluate(size, {})


def total(sizes: Iterable[Size]) -> Size:
    result: Terms = {}
    for size in sizes:
        for atoms, k in terms_of(size).items():
            result[atoms] = result.get(atoms, 0) + k
    return _normalise(result)


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes)


def ceil_div(dividend: Size, divisor: Size) -> Size:
    return (dividend + divisor - 1) // divisor


def round_up(size: Size, unit: Size) -> Size:
    return ceil_div(size, unit) * unit


def surely_at_least(a: Size, b: Size) -> bool:
    return bounds_of(a - b)[0] >= 0


def largest(a: Size, b: Size) -> Size:
    return a if surely_at_least(a, b) else b if surely_at_least(b, a) else Maximum(a, b)


def smallest(a: Size, b: Size) -> Size:
    return b if surely_at_least(a, b) else a if surely_at_least(b, a) else Minimum(a, b)


def clamp(size: Size, low: Size, high: Size) -> Size:
    """`size` within the limits. Where they cross, `low` wins."""
    return largest(smallest(size, high), low)


def stride_along(index: Size, symbol: Symbol) -> Size | None:
    """How far `index` moves for each step of `symbol`, or None if that varies."""
    if isinstance(index, int) or symbol not in index.symbols:
        return 0
    terms = {atoms: k for atoms, k in index.terms.items() if any(symbol in atom.symbols for atom in atoms)}
    if terms.keys() == {(symbol,)}:
        return terms[symbol,]
    stride, rest = _split_multiples(_normalise(terms), symbol)
    return None if rest != 0 or symbol in symbols_of(stride) else stride


def typical(size: Size, unknown: int = 64) -> int:
    """A plausible value, for ranking sizes. It is the same whatever has been fed."""
    return size if isinstance(size, int) else evaluate(size, dict.fromkeys(size.symbols, unknown))


def flatten_index(index: Iterable[Size], shape: Iterable[Size]) -> Size:
    """The row-major position of `index`."""
    position: Size = 0
    for coordinate, extent in zip(index, shape):
        position = position * extent + coordinate
    return position


def unflatten_index(position: Size, shape: Shape) -> Shape:
    """The index at a row-major `position`, which must lie inside `shape`."""
    index: list[Size] = []
    for extent in (1 if size == 0 else size for size in reversed(shape[1:])):  # an empty shape is never read
        index.append(position % extent)
        position = position // extent
    return (position, *reversed(index)) if shape else ()
