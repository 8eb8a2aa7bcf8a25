"""Tracing a model before anything is fed, one operator at a time, for whoever hands its work to another runtime."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, product

from headrace import graph as g
from headrace.errors import Origin, ProgramError
from headrace.execution.dataflow import RANDOM_STATE, Dataflow, analyse
from headrace.execution.first_values import first_value
from headrace.execution.sequences import Sequences
from headrace.graph import Value
from headrace.graph.closed import Graph, traced_graph
from headrace.graph.core import current_site
from headrace.graph.facts import Facts, recording
from headrace.graph.random import Key, make_key
from headrace.graph.sources import Input
from headrace.inference.trained import Port, Trained
from headrace.ops.control.access import Blocks
from headrace.ops.control.define import EFFECTS
from headrace.ops.control.frames import Frame, require_set
from headrace.ops.control.items import Tensor, with_levels
from headrace.ops.lowering import as_declared
from headrace.ops.values import GrowingTable, Held
from headrace.program.desc import OpDesc
from headrace.runtime.scope import Array
from headrace.sizes import Maximum, Shape, Size, Symbol, evaluate, substitute, symbols_of

Example = dict[Symbol, int]

Watcher = Callable[[OpDesc, Mapping[str, Held], Frame], None]
"""Called after each operator, with the operands that it had. It may replace results in the frame."""

_BATCH, _ROWS, _EXTENT = 6, 30, 224
"""First guesses at the sizes that vary. Only the answers to operators' questions depend on them."""

_MOST_GUESSES, _LARGEST_GUESS = 40, 2048


@dataclass(frozen=True)
class Layout:
    """The sizes of an input."""

    shape: Shape
    counts: Shape
    """The number of sequences at each level of offsets, outermost first."""

    def bound(self, sizes: Mapping[Symbol, Size]) -> "Layout":
        return Layout(*(tuple(substitute(size, sizes) for size in each) for each in (self.shape, self.counts)))


@dataclass(frozen=True)
class Traced:
    flow: Dataflow
    first: dict[str, Held]
    """The inputs, and what is read from the scope."""
    last: dict[str, Held]
    stored: dict[Value, Array]
    """The contents of what is read from the scope."""
    graph: Graph
    """With the measures and checks, and as yet no inputs or outputs."""
    example: Example
    guards: list[Size]
    """It holds for the sizes at which none of these is negative."""
    given: list[Layout]
    """With a symbol of its own for each size that varies. Those in `first` may have been found equal to others."""


@dataclass(frozen=True)
class _WatchedFrame(Frame):
    watcher: Watcher = field(kw_only=True)

    def run(self, ops: Sequence[OpDesc], wanted: Iterable[str], stopped: Container[str] = ()) -> None:
        for op, later in zip(ops, self.blocks.wanted_after(ops, wanted)):
            operands = {name: self.values[name] for name in op.input_names() if name in self.values}
            super().run([op], later, stopped)
            self.watcher(op, operands, self)


@dataclass
class _Questions(Facts):
    latest: list[Size] = field(default_factory=list)
    """The last few guards of the last operator that had any, since it last found two sizes equal."""
    asker: object = None

    def assume(self, guard: Size) -> None:
        if self.asker is not current_site():
            self.asker, self.latest = current_site(), []
        self.latest = [*self.latest[-2:], guard]  # broadcasting asks three questions before it gives up
        super().assume(guard)

    def equate(self, a: Size, b: Size) -> None:
        super().equate(a, b)
        self.latest = []


def declared_layouts(ports: Sequence[Port], resizable: Container[str] = ()) -> tuple[list[Layout], Example]:
    """With a symbol for each size that varies, and a guess at its value. The height and width of `resizable` do."""
    example: Example = {}

    def unknown(guess: int) -> Symbol:
        example[symbol := Symbol(f"n{len(example)}")] = guess
        return symbol

    layouts = []
    for port in ports:
        shape = (-1, *port.shape[1:]) if port.lod_level else port.shape
        guesses = [_ROWS if port.lod_level else _BATCH, *[_EXTENT] * len(shape)]
        sizes = tuple(unknown(guess) if size < 0 else size for size, guess in zip(shape, guesses))
        if port.name in resizable:
            sizes = (*sizes[:2], *(unknown(size) if isinstance(size, int) else size for size in sizes[2:]))
        layouts.append(Layout(sizes, tuple(unknown(_BATCH * (level + 1)) for level in range(port.lod_level))))
    return layouts, example


def trace_declared(trained: Trained, watcher: Watcher, resizable: Container[str] = ()) -> Traced:
    """For inputs as they are declared. Where an operator rejects the guessed sizes, they are changed to suit it."""
    layouts, example = declared_layouts(trained.inputs, resizable)
    waiting, tried, errors = [iter([example])], list[Example](), []
    while waiting and len(tried) < _MOST_GUESSES:
        if (guess := next(waiting[-1], None)) is None:
            waiting.pop()
        elif guess not in tried:
            tried.append(guess)
            try:
                return _trace(trained, layouts, facts := _Questions(guess), watcher)
            except ProgramError as error:
                errors.append(error)
                waiting.append(_other_answers(facts))
    raise errors[0]


def trace_for(trained: Trained, layouts: list[Layout], example: Example, watcher: Watcher) -> Traced:
    return _trace(trained, layouts, Facts(example), watcher)


def _other_answers(facts: _Questions) -> Iterator[Example]:
    """The nearest examples for which the operator that failed is told otherwise, and those before it are still suited.

    Sizes that are alike move together first. A 1 changes what operators do, so a batch moves there last.
    """
    example = facts.example or {}
    earlier = [guard for guard in facts.guards if guard not in facts.latest and not _says_unequal(guard)]
    for may_be_one, guard in product((False, True), dict.fromkeys(facts.latest)):
        for symbol in sorted(symbols_of(guard), key=lambda each: (example[each], repr(each)), reverse=True):
            sizes = sorted(range(2, _LARGEST_GUESS + 1), key=lambda size: abs(size - example[symbol]))
            alike = [other for other in example if example[other] == example[symbol]]
            equal = [other for other in example if substitute(other - symbol, facts.equalities) == 0]
            moves = [(equal, [1])] if may_be_one else [(alike, sizes), (equal, sizes + [1] * (example[symbol] > _ROWS))]
            for moved, values in moves:
                guesses = (example | dict.fromkeys(moved, size) for size in values)
                fitting = (each for each in guesses if evaluate(guard, each) < 0 and holds(earlier, each))
                if found := next(fitting, None):
                    yield found


def _says_unequal(guard: Size) -> bool:
    return isinstance(guard + 1, Maximum)


def holds(guards: Iterable[Size], sizes: Example) -> bool:
    return all(evaluate(guard, sizes) >= 0 for guard in guards)


def _trace(trained: Trained, given: list[Layout], facts: Facts, watcher: Watcher) -> Traced:
    inputs, blocks, layouts = trained.inputs, trained.program.blocks, given
    flow = analyse(blocks[0], [port.name for port in inputs], trained.output_names, blocks[1:])
    while True:
        with recording(facts):
            first, stored = _read_from_scope(trained, flow)
            first |= {port.name: _input(port, layout) for port, layout in zip(inputs, layouts)}
            frame = _WatchedFrame(Blocks(flow.blocks), dict(first), _keys(first), as_declared, watcher=watcher)
            frame.run(flow.ops, [*flow.fetches, *flow.writes, EFFECTS])
            require_set(flow.fetches, frame.values)
            if not facts.equalities:
                graph = traced_graph([], [])
                return Traced(flow, first, frame.values, stored, graph, facts.example or {}, facts.guards, given)
        layouts = [layout.bound(facts.equalities) for layout in layouts]
        facts = replace(Facts(facts.example), guards=facts.guards)


def _input(port: Port, layout: Layout) -> Tensor:
    levels = [Input(f"{port.name} level {at}", (size + 1,), g.INT64)() for at, size in enumerate(layout.counts)]
    return with_levels(Input(port.name, layout.shape, port.dtype)(), levels)


def _read_from_scope(trained: Trained, flow: Dataflow) -> tuple[dict[str, Held], dict[Value, Array]]:
    first: dict[str, Held] = {var.name: GrowingTable.declared_as(var) for var in flow.tables}
    first |= {EFFECTS: g.constant(0, g.INT64), RANDOM_STATE: Input(RANDOM_STATE, (), g.INT64)()}
    stored: dict[Value, Array] = {}
    for name in (name for name in flow.reads if name != RANDOM_STATE):
        if (tensor := trained.scope.find(name)) is not None and tensor.storage is not None:
            array, levels = Sequences(tensor.storage.array, tensor.offsets)
        elif (initial := first_value(flow.vars[name], flow.first_reader(name))) is not None:
            array, levels = initial
        else:
            raise Origin(trained.source).error(f"the persistable variable {name} has no value")
        stored[rows := Input(name, array.shape, array.dtype)()] = array
        first[name] = with_levels(rows, [g.constant(level, g.INT64) for level in levels])
    return first, stored


def _keys(first: Mapping[str, Held]) -> Callable[[OpDesc, int], Key]:
    entropy, numbers = first[RANDOM_STATE], count()
    assert isinstance(entropy, Value)
    return lambda op, seed: make_key(entropy, next(numbers))
