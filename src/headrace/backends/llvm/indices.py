"""Prints integer expressions: loop bounds, and the indices of loads and stores."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import groupby

from headrace.backends.llvm.builder import Builder, Operand, constant, vector
from headrace.sizes import Atom, Maximum, Minimum, Quotient, Size, Symbol, bounds_of, stride_along, symbols_of, terms_of


class Indices:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._symbols: ChainMap[Symbol, Operand] = ChainMap()
        self._atoms: dict[tuple[Atom, bool], Operand] = {}
        """Valid until a symbol changes."""
        self._lane: Symbol | None = None
        self.lanes = 1

    def bind(self, symbol: Symbol, value: Operand) -> None:
        self._symbols[symbol], self._atoms = value, {}

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._symbols = self._symbols.new_child()
        yield
        self._symbols, self._atoms = self._symbols.parents, {}

    @contextmanager
    def in_lanes(self, symbol: Symbol, start: Size, count: int) -> Iterator[None]:
        assert self._lane is None, "lanes do not nest"
        with self.scope():
            self.bind(symbol, self.value(start))
            self._lane, self.lanes = symbol if count > 1 else None, count
            yield
            self._lane, self.lanes = None, 1

    def lane_stride(self, index: Size) -> Size | None:
        return 0 if self._lane is None else stride_along(index, self._lane)

    def value(self, size: Size, each_lane: bool = False) -> Operand:
        """In the first lane, unless it is wanted in each."""
        return self.added(self._terms(size, each_lane))

    def in_each_lane(self, size: Size) -> Operand:
        return self.value(size, each_lane=True)

    def steps(self, index: Size, offsets: Sequence[Operand]) -> list[Operand]:
        """Amounts that add up to an index: one for each loop, outermost first, and last a constant.

        A pointer that moves by each in turn does most of its moving outside the inner loops.
        """
        *varying, fixed = self._terms(index, each_lane=False)
        ordered = sorted([*varying, *offsets], key=self._depth)
        return [*(self.added(list(terms)) for _, terms in groupby(ordered, self._depth)), fixed]

    def added(self, terms: Sequence[Operand]) -> Operand:
        ordered = sorted((term for term in terms if term.text != "0"), key=lambda term: (term.lanes, self._depth(term)))
        return reduce(lambda a, b: self._builder.binary("add", a, b), ordered or [constant(0)])

    def _depth(self, operand: Operand) -> int:
        return self._builder.depth_of(operand)

    def _terms(self, size: Size, each_lane: bool) -> list[Operand]:
        """The last is the constant term, which takes in the symbols that are bound to constants."""
        varying, fixed = [], 0
        for atoms, scale in terms_of(size).items():
            factors = []
            for atom in atoms:
                factor = self._atom(atom, each_lane and self._lane in symbols_of(atom))
                if factor.is_constant and factor.lanes == 1:
                    scale *= int(factor.text)
                else:
                    factors.append(factor)
            if not factors or not scale:
                fixed += scale
                continue
            factors = sorted(factors + [constant(scale)] * (scale != 1), key=self._depth)
            varying.append(reduce(lambda a, b: self._builder.binary("mul", b, a), factors))
        return [*varying, constant(fixed)]

    def _atom(self, atom: Atom, each_lane: bool) -> Operand:
        if (atom, each_lane) not in self._atoms:
            value = self._new_atom(atom, each_lane)
            if not isinstance(atom, Symbol):
                # Or LLVM's strength reduction looks inside, and then recomputes it all in the innermost loop.
                value = self._builder.value(f"freeze {value}", value.dtype, value.lanes)
            self._atoms[atom, each_lane] = value
        return self._atoms[atom, each_lane]

    def _new_atom(self, atom: Atom, each_lane: bool) -> Operand:
        match atom:
            case Symbol() if each_lane:
                return self.added([self._symbols[atom], vector([constant(lane) for lane in range(self.lanes)])])
            case Symbol():
                return self._symbols[atom]
            case Maximum() | Minimum():
                name = "smax" if isinstance(atom, Maximum) else "smin"
                return self._builder.intrinsic(name, *(self.value(operand, each_lane) for operand in atom.operands))
        assert isinstance(atom, Quotient)
        return self._quotient(atom, each_lane)

    def _quotient(self, size: Quotient, each_lane: bool) -> Operand:
        builder = self._builder
        dividend, divisor = self.value(size.dividend, each_lane), self.value(size.divisor, each_lane)
        if not isinstance(size.divisor, int):  # whatever its bounds: this may be hoisted to where they do not hold
            divisor = builder.intrinsic("smax", divisor, constant(1))
        if bounds_of(size.dividend)[0] >= 0:
            return builder.binary("udiv", dividend, divisor)
        sign = builder.binary("ashr", dividend, constant(63))  # for a negative x, floor(x / d) is ~(~x / d)
        return builder.binary("xor", builder.binary("udiv", builder.binary("xor", dividend, sign), divisor), sign)
