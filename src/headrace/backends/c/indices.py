"""Prints integer expressions: loop bounds, and the indices of loads and stores."""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager

from headrace.backends.c.writer import Writer
from headrace.sizes import Atom, Maximum, Minimum, Quotient, Size, Symbol, bounds_of, stride_along, symbols_of, terms_of


class Indices:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._kind = writer, writer.dialect.index
        self.symbols: ChainMap[Symbol, str] = ChainMap()
        self._lane: Symbol | None = None
        self.lanes = 1

    @contextmanager
    def scope(self) -> Iterator[None]:
        self.symbols = self.symbols.new_child()
        yield
        self.symbols = self.symbols.parents

    @contextmanager
    def in_lanes(self, symbol: Symbol, start: Size, count: int) -> Iterator[None]:
        assert self._lane is None, "lanes do not nest"
        with self.scope():
            self.symbols[symbol] = self.value(start)
            self._lane, self.lanes = symbol if count > 1 else None, count
            yield
            self._lane, self.lanes = None, 1

    def lane_stride(self, index: Size) -> Size | None:
        return 0 if self._lane is None else stride_along(index, self._lane)

    def in_each_lane(self, size: Size, kind: str | None = None) -> list[str]:
        """Just one, if they are all the same."""
        return [self.value(size, lane, kind) for lane in range(self.lanes if self._lane in symbols_of(size) else 1)]

    def value(self, size: Size, lane: int = 0, kind: str | None = None) -> str:
        """`kind` is a wider type to add and multiply in."""
        if isinstance(size, int):
            return str(size) if size >= 0 else f"({size})"
        if isinstance(size, Atom) and kind is None:
            return self._atom(size, lane)
        terms = (
            f"({kind})" * bool(kind)
            + " * ".join([self._atom(atom, lane) for atom in atoms] + [str(scale)] * (scale != 1 or not atoms))
            for atoms, scale in terms_of(size).items()
        )
        return self._writer.named(kind or self._kind, " + ".join(terms))

    def _atom(self, atom: Atom, lane: int) -> str:
        if isinstance(atom, Symbol):
            return f"({self.symbols[atom]} + {lane})" if lane and atom == self._lane else self.symbols[atom]
        if isinstance(atom, Maximum | Minimum):
            a, b = (self.value(operand, lane) for operand in atom.operands)
            return self._writer.named(self._kind, f"{a} {'>' if isinstance(atom, Maximum) else '<'} {b} ? {a} : {b}")
        assert isinstance(atom, Quotient)
        a, b, unsigned = self.value(atom.dividend, lane), self.value(atom.divisor, lane), "u" + self._kind[1:]
        if not isinstance(atom.divisor, int):
            b = self._writer.named(self._kind, f"{b} > 1 ? {b} : 1")
        text = f"({self._kind})(({unsigned}){a} / ({unsigned}){b})"
        return self._writer.named(
            self._kind, text if bounds_of(atom.dividend)[0] >= 0 else f"{a} < 0 ? ~(~{a} / {b}) : {text}"
        )
