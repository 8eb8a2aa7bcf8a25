"""Questions about run-time sizes, asked while a graph is traced.

A question that the normal form cannot settle is answered from the sizes being fed, and the answer is kept
as a guard: the graph serves any later sizes for which all its guards hold. With nothing fed, as while a
Program is being built, the answer is yes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from headrace.errors import OperandError
from headrace.sizes import Shape, Size, Symbol, bounds_of, evaluate, largest, substitute, symbols_of


@dataclass
class Facts:
    example: dict[Symbol, int] | None = None
    guards: list[Size] = field(default_factory=list)
    """None of these may be negative."""
    equalities: dict[Symbol, Size] = field(default_factory=dict)
    """Symbols that the guards pin to other sizes. Tracing again without them gives a simpler graph."""

    def assume(self, guard: Size) -> None:
        if bounds_of(guard)[0] < 0 and guard not in self.guards:
            self.guards.append(guard)

    def equate(self, a: Size, b: Size) -> None:
        self.assume(a - b)
        self.assume(b - a)
        a, b = substitute(a, self.equalities), substitute(b, self.equalities)
        for symbol, size in ((b, a), (a, b)):
            if isinstance(symbol, Symbol) and symbol not in symbols_of(size):
                self.equalities = {old: substitute(known, {symbol: size}) for old, known in self.equalities.items()}
                self.equalities[symbol] = size
                return


_facts: ContextVar[Facts | None] = ContextVar("facts", default=None)


@contextmanager
def recording(facts: Facts) -> Iterator[Facts]:
    token = _facts.set(facts)
    try:
        yield facts
    finally:
        _facts.reset(token)


def sizes_equal(a: Size, b: Size) -> bool:
    if a == b:
        return True
    low, high = bounds_of(a - b)
    if low > 0 or high < 0:
        return False
    if (facts := _facts.get()) is None or facts.example is None:
        return True
    if evaluate(a - b, facts.example) == 0:
        facts.equate(a, b)
        return True
    facts.assume(largest(a - b, b - a) - 1)
    return False


def size_at_least(a: Size, b: Size) -> bool:
    low, high = bounds_of(a - b)
    if low >= 0 or high < 0:
        return low >= 0
    if (facts := _facts.get()) is None or facts.example is None:
        return True
    answer = evaluate(a - b, facts.example) >= 0
    facts.assume(a - b if answer else b - a - 1)
    return answer


def shapes_equal(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(map(sizes_equal, a, b))


class UnknownSize(Exception):
    """A definition needs the value of a size, and nothing has been fed yet."""


def fixed(size: Size) -> int:
    """The value of `size`. Each new value then costs a compilation, so ask only when nothing else will do."""
    if isinstance(size, int):
        return size
    if (facts := _facts.get()) is None or facts.example is None:
        raise UnknownSize
    value = evaluate(size, facts.example)
    facts.equate(size, value)
    return value


def require(condition: bool, message: str, hint: str = "") -> None:
    if not condition:
        raise OperandError(message, hint)
