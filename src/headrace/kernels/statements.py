"""Kernels as data: trees of loops around assignments. A back end only prints them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

from headrace.errors import Site
from headrace.kernels.expressions import Buffer, Element, Expr, Index, Variable, buffers_in, symbols_in
from headrace.sizes import Size, Symbol

Statement: TypeAlias = (
    "Let | Assign | TransposeLanes | Hold | Prefetch | Fail | Loop | Lanes | If | Repeat | Break | Continue | Barrier"
    " | CallLibrary"
)
Block: TypeAlias = Sequence[Statement]

TASK = Symbol("task")
"""Which of a launch's tasks this call is."""
ITEM = Symbol("work_item")
"""On a GPU, which of its task's items."""


@dataclass(frozen=True)
class Let:
    """Names a natural number, the same in every lane, until the end of the block."""

    symbol: Symbol
    value: Expr


@dataclass(frozen=True)
class Assign:
    """Computes all the values before it sets any target."""

    targets: Sequence[Element | Variable]
    values: Sequence[Expr]


@dataclass(frozen=True)
class TransposeLanes:
    """Lane `i` of variable `j` changes places with lane `j` of variable `i`. Their number is a power of two."""

    variables: Sequence[Variable]


@dataclass(frozen=True)
class Hold:
    """A hint to have all of these in registers before any is used. Only for a target with `factor_bytes`."""

    variables: Sequence[Variable]


@dataclass(frozen=True)
class Prefetch:
    """A hint that these will soon be used. They need not exist."""

    elements: Sequence[Element]


@dataclass(frozen=True)
class Fail:
    """Ends the task with a failure if `condition` holds in any lane."""

    condition: Expr


@dataclass(frozen=True)
class Loop:
    symbol: Symbol
    start: Size
    stop: Size
    body: Block
    step: int = 1


@dataclass(frozen=True)
class Lanes:
    """Runs `body` for `count` consecutive values of `symbol` at once. Loops and branches in it may not vary by lane."""

    symbol: Symbol
    start: Size
    count: int
    body: Block


@dataclass(frozen=True)
class If:
    condition: Expr
    body: Block
    otherwise: Block = ()


@dataclass(frozen=True)
class Repeat:
    """Until a Break."""

    body: Block


@dataclass(frozen=True)
class Break:
    """Leaves the innermost Repeat."""


@dataclass(frozen=True)
class Continue:
    """Goes back to the top of the innermost Repeat."""


@dataclass(frozen=True)
class Barrier:
    """Waits for all the items of the task, and shows each what the others have written to scratch memory."""


@dataclass(frozen=True)
class CallLibrary:
    """All of a kernel's body, for a GPU whose maker has a library of such routines."""

    routine: str
    tensors: Sequence[Element]
    """The first element of each. The last is written."""
    numbers: Sequence[Size]
    """How many results there are, and terms in each; and then the routine's own."""
    uses_tf32: bool

    @property
    def targets(self) -> Sequence[Element]:
        return self.tensors[-1:]


def let(symbol: Symbol, size: Size) -> Let:
    return Let(symbol, Index(size))


def assign(target: Element | Variable, value: Expr) -> Assign:
    return Assign([target], [value])


def each_statement(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        if isinstance(statement, Loop | Lanes | If | Repeat):
            yield from each_statement(statement.body)
        if isinstance(statement, If):
            yield from each_statement(statement.otherwise)


def _expressions(statement: Statement) -> Sequence[Expr]:
    match statement:
        case Let(_, value) | Fail(value) | If(value):
            return [value]
        case Assign(targets, values):
            return [*values, *targets]
        case Prefetch(elements):
            return elements
        case CallLibrary(_, tensors, numbers):
            return [*tensors, *map(Index, numbers)]
        case Loop(_, start, stop):
            return [Index(start), Index(stop)]
        case Lanes(_, start):
            return [Index(start)]
    return []


@dataclass(frozen=True, eq=False)
class Kernel:
    """Called once for each value of TASK below `tasks`, in any order and on any threads."""

    name: str
    body: Block
    tasks: Size = 1
    work: Size = 0
    """Roughly how many scalar operations all its tasks come to."""
    scratch: Sequence[Buffer] = ()
    """Buffers of constant size that each task has to itself."""
    original: Kernel | None = None
    """If given, this is that kernel called on other `buffers`, and needs no code of its own."""
    buffers: Mapping[Buffer, Buffer] = field(default_factory=dict)
    flops: Size = 0
    """The multiplications and additions that it really does in sums of products."""
    sites: Sequence[Site] = ()
    """What the user asked for that it computes, the chief part first."""
    items: int = 0
    """On a GPU, how many values of ITEM each task runs at once. With none, the kernel is for the processor."""

    def on(self, buffers: Mapping[Buffer, Buffer]) -> Kernel:
        """Buffers that are not listed stay."""
        own = self.buffers or {each: each for each in self.arguments if isinstance(each, Buffer)}
        moved = {first: buffers.get(now, now) for first, now in own.items()}
        return replace(self, original=self.original or self, buffers=moved)

    @cached_property
    def arguments(self) -> tuple[Buffer | Symbol, ...]:
        """The buffers, then the run-time sizes, that the body uses."""
        if self.original is not None:
            return tuple(self.buffers[each] if isinstance(each, Buffer) else each for each in self.original.arguments)
        statements = list(each_statement(self.body))
        expressions = [expr for statement in statements for expr in _expressions(statement)]
        buffers = [buffer for buffer in buffers_in(expressions) if buffer not in self.scratch]
        bound = {statement.symbol for statement in statements if isinstance(statement, Let | Loop | Lanes)}
        return (*buffers, *sorted(symbols_in(*expressions) - bound - {TASK, ITEM}, key=repr))

    @cached_property
    def writes(self) -> frozenset[Buffer]:
        """The buffers among its arguments that it may change."""
        if self.original is not None:
            return frozenset(self.buffers[each] for each in self.original.writes)
        writers = (each for each in each_statement(self.body) if isinstance(each, Assign | CallLibrary))
        targets = (target for each in writers for target in each.targets)
        return frozenset(each.buffer for each in targets if isinstance(each, Element)).difference(self.scratch)

    @cached_property
    def can_fail(self) -> bool:
        if self.original is not None:
            return self.original.can_fail
        return any(isinstance(each, Fail) for each in each_statement(self.body))
