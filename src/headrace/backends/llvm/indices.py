"""Prints integer expressions: loop bounds, and the indices of loads and stores.

They have 64 bits on every processor, since an amount of work may need those. Where addresses have 32, so do loop
counters, and so do the sums and products that lead only to an address.
"""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import groupby

import numpy as np

from headrace.backends.llvm.builder import Builder, Operand, constant, vector
from headrace.kernels.expressions import INT64, DType
from headrace.sizes import Atom, Maximum, Minimum, Quotient, Size, Symbol, bounds_of, stride_along, terms_of

_INT128 = np.dtype("V16")
"""NumPy has no such integer, and only its size matters."""


class Indices:
    def __init__(self, builder: Builder, narrow: DType) -> None:
        """`narrow` is as wide as an address."""
        self._builder, self._narrow = builder, narrow
        self._counters: dict[Operand, Operand] = {}
        self._origins: dict[Operand, tuple[str, Operand, Operand]] = {}
        self._symbols: ChainMap[Symbol, Operand] = ChainMap()
        self._atoms: dict[tuple[Atom, bool], Operand] = {}
        self._products: dict[tuple[object, bool], Operand | int] = {}
        """Both are valid until a symbol changes."""
        self._lane: Symbol | None = None
        self.lanes = 1

    def bind(self, symbol: Symbol, value: Operand) -> None:
        self._symbols[symbol], self._atoms, self._products = value, {}, {}

    def bind_counter(self, symbol: Symbol, counter: Operand) -> None:
        wide = counter if counter.dtype == INT64 else self._builder.convert("zext", counter, INT64)
        self._counters[wide] = counter
        self.bind(symbol, wide)

    def narrowed(self, x: Operand) -> Operand:
        """Computed again with no 64-bit step, or LLVM would not see how an address follows from a counter."""
        if x.dtype == self._narrow:
            return x
        if x in self._origins:
            opcode, *operands = self._origins[x]
            return self._builder.binary(opcode, *map(self.narrowed, operands))
        return self._counters.get(x) or self._builder.convert("trunc", x, self._narrow)

    def _binary(self, opcode: str, a: Operand, b: Operand) -> Operand:
        result = self._builder.binary(opcode, a, b)
        self._origins[result] = opcode, a, b
        return result

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._symbols = self._symbols.new_child()
        yield
        self._symbols, self._atoms, self._products = self._symbols.parents, {}, {}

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
        return [*(self.narrowed(self.added(list(terms))) for _, terms in groupby(ordered, self._depth)), fixed]

    def added(self, terms: Sequence[Operand]) -> Operand:
        ordered = [term for term in terms if term.text != "0"]
        if len(ordered) == 1:
            return ordered[0]
        ordered.sort(key=lambda term: (term.lanes, self._depth(term)))
        return reduce(lambda a, b: self._binary("add", a, b), ordered or [constant(0)])

    def _depth(self, operand: Operand) -> int:
        return self._builder.depth_of(operand)

    def _terms(self, size: Size, each_lane: bool) -> list[Operand]:
        """The last is the constant term, which takes in the symbols that are bound to constants."""
        varying, fixed = [], 0
        for term in terms_of(size).items():
            if (known := self._products.get((term, each_lane))) is None:
                known = self._products[term, each_lane] = self._product(*term, each_lane)
            if isinstance(known, int):
                fixed += known
            else:
                varying.append(known)
        return [*varying, constant(fixed)]

    def _product(self, atoms: tuple[Atom, ...], scale: int, each_lane: bool) -> Operand | int:
        factors = []
        for atom in atoms:
            factor = self._atom(atom, each_lane and self._lane in atom.symbols)
            if factor.is_constant and factor.lanes == 1:
                scale *= int(factor.text)
            else:
                factors.append(factor)
        if not factors or not scale:
            return scale
        factors = sorted(factors + [constant(scale)] * (scale != 1), key=self._depth)
        return reduce(lambda a, b: self._binary("mul", b, a), factors)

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
            return self._divided(dividend, divisor)
        sign = builder.binary("ashr", dividend, constant(63))  # for a negative x, floor(x / d) is ~(~x / d)
        return builder.binary("xor", self._divided(builder.binary("xor", dividend, sign), divisor), sign)

    def _divided(self, dividend: Operand, divisor: Operand) -> Operand:
        """Of naturals. For most constants a 32-bit processor would call a library, around which a tile would spill."""
        builder, by = self._builder, int(divisor.text) if divisor.is_constant and divisor.lanes == 1 else 1
        if self._narrow == INT64 or by.bit_count() == 1:
            return builder.binary("udiv", dividend, divisor)
        # The reciprocal is rounded up by too little to change the quotient of any dividend below 2**63.
        shift = 63 + by.bit_length()
        product = builder.binary(
            "mul", builder.convert("zext", dividend, _INT128), constant(2**shift // by + 1, _INT128)
        )
        return builder.convert("trunc", builder.binary("lshr", product, constant(shift, _INT128)), INT64)
