"""Questions about run-time sizes, asked while a graph is traced.

A question that the normal form cannot settle is answered from the sizes being fed, and the answer is kept
as a guard: the graph serves any later sizes for which all its guards hold. With nothing fed, as while a
Program is being built, the answer is yes. It is yes for a size that comes from data too, and is then checked as the
step runs: so ask about those only what must be true.
"""

from collections import ChainMap
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from headrace.errors import OperandError, Site
from headrace.graph.core import Measured, Value, current_site, measured_in
from headrace.graph.rewrite import Merger
from headrace.sizes import Shape, Size, Symbol, bounds_of, evaluate, largest, substitute, symbols_of


@dataclass(frozen=True)
class SizeCheck:
    """The step fails unless `larger >= smaller`."""

    larger: Size
    smaller: Size
    site: Site = field(compare=False)


@dataclass
class Findings:
    """What one graph, or one loop's body, must find out as it runs."""

    measures: dict[Symbol, Value] = field(default_factory=dict)
    checks: dict[SizeCheck, None] = field(default_factory=dict)
    known: ChainMap[Value, Symbol] = field(default_factory=ChainMap)
    """The measures here and in enclosing graphs, by the merged form of their values."""


@dataclass
class Facts:
    example: dict[Symbol, int] | None = None
    guards: list[Size] = field(default_factory=list)
    """None of these may be negative."""
    equalities: dict[Symbol, Size] = field(default_factory=dict)
    """Symbols that the guards pin to other sizes. Tracing again without them gives a simpler graph."""
    findings: Findings = field(default_factory=Findings)
    merger: Merger = field(default_factory=Merger)
    numbers: Iterator[int] = field(default_factory=count)
    traces: dict[Hashable, Any] = field(default_factory=dict)
    """For definitions that must not be traced twice from the same values, since they loop."""

    def __post_init__(self) -> None:
        self._assumed = set(self.guards)
        self._mentions: dict[Symbol, set[Symbol]] = {}
        """For each symbol, those whose equalities may use it."""

    def new_symbol(self) -> Measured:
        return Measured(f"m{next(self.numbers)}")

    def check_later(self, larger: Size, smaller: Size) -> None:
        if bounds_of(larger - smaller)[0] < 0:
            self.findings.checks.setdefault(SizeCheck(larger, smaller, current_site()))

    def assume(self, guard: Size) -> None:
        if bounds_of(guard)[0] < 0 and guard not in self._assumed:
            self._assumed.add(guard)
            self.guards.append(guard)

    def equate(self, a: Size, b: Size) -> None:
        self.assume(a - b)
        self.assume(b - a)
        a, b = substitute(a, self.equalities), substitute(b, self.equalities)
        for symbol, size in ((b, a), (a, b)):
            if isinstance(symbol, Symbol) and symbol not in symbols_of(size):
                changed = self._mentions.pop(symbol, set())
                self.equalities |= {old: substitute(self.equalities[old], {symbol: size}) for old in changed}
                self.equalities[symbol] = size
                for used in symbols_of(size):
                    self._mentions.setdefault(used, set()).update(changed, [symbol])
                return


_facts: ContextVar[Facts | None] = ContextVar("facts", default=None)


@contextmanager
def recording(facts: Facts) -> Iterator[Facts]:
    token = _facts.set(facts)
    try:
        yield facts
    finally:
        _facts.reset(token)


def current_facts() -> Facts:
    facts = _facts.get()
    assert facts is not None, "this needs `recording`"
    return facts


def is_fed() -> bool:
    """Whether a question about sizes gets a true answer, and not just a yes."""
    return (facts := _facts.get()) is not None and facts.example is not None


def sizes_equal(a: Size, b: Size) -> bool:
    if a == b:
        return True
    low, high = bounds_of(a - b)
    if low > 0 or high < 0:
        return False
    if (facts := _facts.get()) is None or facts.example is None:
        return True
    if measured_in(a - b):
        facts.check_later(a, b)
        facts.check_later(b, a)
        return True
    if evaluate(a - b, facts.example) == 0:
        facts.equate(a, b)
        return True
    facts.assume(largest(a - b, b - a) - 1)
    return False


def known_equal(a: Size, b: Size) -> bool:
    """Whether they are the same size, or the step already checks that they are. This adds no guard and no check."""
    checks = {} if (facts := _facts.get()) is None else facts.findings.checks
    return all(bounds_of(x - y)[0] >= 0 or SizeCheck(x, y, current_site()) in checks for x, y in ((a, b), (b, a)))


def size_at_least(a: Size, b: Size) -> bool:
    low, high = bounds_of(a - b)
    if low >= 0 or high < 0:
        return low >= 0
    if (facts := _facts.get()) is None or facts.example is None:
        return True
    if measured_in(a - b):
        facts.check_later(a, b)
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
    require(not measured_in(size), "needs a size that does not depend on the data")
    value = evaluate(size, facts.example)
    facts.equate(size, value)
    return value


def require(condition: bool, message: str, hint: str = "") -> None:
    if not condition:
        raise OperandError(message, hint)
