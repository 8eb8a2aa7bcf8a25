"""Counts each operator's arithmetic from the primitives that it is traced into."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from headrace.errors import Origin
from headrace.graph import Value
from headrace.graph.closed import Graph
from headrace.graph.core import Multiple
from headrace.graph.elementwise import Elementwise
from headrace.graph.indexing import Scatter
from headrace.graph.interpreter import interpret
from headrace.graph.loops import Loop
from headrace.graph.reductions import Contract, Reduce
from headrace.graph.routines import Routine
from headrace.graph.scans import Scan
from headrace.graph.sources import Constant, Input
from headrace.graph.views import Broadcast, Reshape
from headrace.graph.windows import Fold
from headrace.runtime.scope import Array
from headrace.sizes import Size, Symbol, product, substitute


@dataclass
class Count:
    multiply_adds: int = 0
    others: int = 0
    """Arithmetic on floats outside sums of products. Any function of an element, even `exp`, is one."""
    is_partial: bool = False
    """Whether it leaves out work of which the data decide the amount."""
    is_per_pass: bool = False
    """Whether it is for one pass of a loop, since only running that tells how many there are."""
    is_conditional: bool = False

    @property
    def flops(self) -> int:
        return 2 * self.multiply_adds + self.others


@dataclass(frozen=True)
class _Work:
    value: Value
    amount: Size | None
    """None if it is not known."""
    loops: tuple[Value, ...] = ()
    is_conditional: bool = False


def count(graph: Graph, offsets: Mapping[Value, Array]) -> dict[Origin, Count]:
    """Of what the outputs need. The inputs have constant sizes, and `offsets` are the contents of some."""
    sizes = _measured_from(graph, offsets)
    copies: dict[Origin, dict[tuple[Value, ...], Count]] = defaultdict(lambda: defaultdict(Count))
    for work in _work_in(graph):
        origin = work.value.site.origin
        found = copies[origin][tuple(loop for loop in work.loops if loop.site.origin != origin)]
        amount = None if work.amount is None else substitute(work.amount, sizes)
        if not isinstance(amount, int):
            found.is_partial = True
        elif isinstance(work.value.op, Contract):
            found.multiply_adds += amount
        else:
            found.others += amount
        found.is_per_pass |= bool(work.loops)
        found.is_conditional |= work.is_conditional
    # A loop's first pass may be traced apart from the rest, and must not be counted beside them.
    return {origin: each[max(each, key=len)] for origin, each in copies.items()}


def _work_in(graph: Graph) -> Iterator[_Work]:
    for value in graph.values:
        match value.op:
            case Scan() as scan:
                yield from (replace(work, amount=_in_all_steps(work, scan, value)) for work in _work_in(scan.body))
            case Loop(body=body) if isinstance(body.outputs[0].op, Constant):
                yield from (replace(work, is_conditional=True) for work in _work_in(body))
            case Loop(body=body):
                yield from (replace(work, loops=(value, *work.loops)) for work in _work_in(body))
            case Multiple() if any(x.dtype.kind == "f" for x in value.inputs):
                yield _Work(value, None)
            case _ if (amount := _amount(value)) != 0:
                yield _Work(value, amount)


def _amount(value: Value) -> Size:
    match value.op:
        case Contract() as op:
            share = _share_unmasked(value.inputs[1])
            return product(op.sizes(*value.inputs).values()) * share.numerator // share.denominator
        case Elementwise(name) if name != "where" and value.inputs[0].dtype.kind == "f":
            return value.size
        case Reduce() | Fold() | Scatter() if value.dtype.kind == "f":
            return value.inputs[0].size
    return 0


def _share_unmasked(factor: Value) -> Fraction:
    """Narrow groups of filters are joined with zeros between them, which are no work of the model's."""
    factor = _behind_views(factor)
    if factor.op != Elementwise("where"):
        return Fraction(1)
    mask, _, otherwise = (_behind_views(x).op for x in factor.inputs)
    if not (isinstance(mask, Constant) and isinstance(otherwise, Constant)) or otherwise.evaluate().any():
        return Fraction(1)
    return Fraction(int(mask.evaluate().sum()), max(mask.evaluate().size, 1))


def _behind_views(value: Value) -> Value:
    while isinstance(value.op, Reshape | Broadcast):
        value = value.inputs[0]
    return value


def _in_all_steps(work: _Work, scan: Scan, node: Value) -> Size | None:
    """Steps differ in their rows, so the sum is known only for work that grows in step with those."""
    amount, rows, total = work.amount, scan.schedule.rows, scan.schedule.total
    if amount is None or work.loops:
        return amount
    if rows is None:
        return amount * total
    for_step = substitute(amount, {rows: 0})
    for_row = substitute(amount, {rows: 1}) - for_step
    steps = node.inputs[0].shape[0] - 1
    return for_step * steps + for_row * total if amount == for_step + for_row * rows else None


def _measured_from(graph: Graph, offsets: Mapping[Value, Array]) -> dict[Symbol, int]:
    """The sizes that follow from the lengths of sequences alone, such as the longest."""
    known: set[Value] = set()
    for value in graph.values:
        is_unknown = isinstance(value.op, Input) or (
            isinstance(value.op, Multiple) and not isinstance(value.op, Routine)
        )
        if value in offsets or (not is_unknown and known.issuperset(graph.sources(value))):
            known.add(value)
    measures = {symbol: value for symbol, value in graph.measures.items() if value in known}
    found = interpret(Graph(list(offsets), list(measures.values()), measures), list(offsets.values()))
    return {symbol: int(size) for symbol, size in zip(measures, found)}
